// Finds an unset variable that has spoilt a result, as in `Bearer undefined`. One that has a fallback is no fault, and
// JavaScript cannot tell the two apart. So the expression is run again with a value for the variable, and the results
// are compared.

// How many `undefined` items and members `join` and `JSON.stringify` have dropped. They leave no other trace of them.
let dropped
const { join } = Array.prototype
const { stringify } = JSON
const mayLackVariable = () => usage.unset.size > 0 || usage.isCopied
Array.prototype.join = function (separator) {
  if (mayLackVariable()) for (const item of Array.from(this)) dropped.items += item === undefined
  return join.call(this, separator)
}
JSON.stringify = (value, ...rest) => {
  const countDropped = (_, member) => {
    dropped.members += member === undefined
    return member
  }
  if (mayLackVariable()) stringify(value, countDropped)
  return stringify(value, ...rest)
}

// Calls `run`, and gives its value with what was dropped on the way.
const observe = (run) => {
  dropped = { items: 0, members: 0 }
  const value = run()
  return { value, dropped: { ...dropped } }
}

const MARK = 'zqunsetqz'
const count = (word, json = '') => json.toLowerCase().split(word).length - 1

// Whether `value` has `undefined` in a place where `marked` has the mark.
const lacksMarkedText = (value, marked) => {
  if (value === undefined) return typeof marked === 'string' && marked.toLowerCase().includes(MARK)
  return value instanceof Object && Object.keys(value).some((key) => lacksMarkedText(value[key], marked?.[key]))
}

// `process.env.NAME ?? undefined` asks for a field to be left out. That does not excuse another variable in the same
// expression, which is passed on without a fallback.
const asksToLeaveOut = (source, name) => {
  const uses = source.split(name).slice(1).filter((after) => !/^\w/.test(after))
  const isOnlyPassedOn = uses.length && uses.every((after) => /^['"\]]*\s*[,:}]/.test(after))
  const isDestructured = /\}\s*=[^=]/.test(source)
  return /(\?\?|\|\||[?:])\s*undefined\b/.test(source) && (isDestructured || !isOnlyPassedOn)
}

// `actual` is what `observe` has seen of `run`.
const isSpoiltBy = (name, source, run, actual) => {
  const runWith = (value) => {
    pretended = { name, value }
    try {
      return observe(run)
    } catch {
      return actual
    } finally {
      pretended = undefined
    }
  }
  const json = stringify(actual.value)
  const marked = runWith(MARK)
  const markedJson = stringify(marked.value)
  const showsMark = count(MARK, markedJson) > 0

  const isDroppedItem = showsMark && marked.dropped.items < actual.dropped.items
  const isDroppedMember = showsMark && marked.dropped.members < actual.dropped.members
  const isSpelledUndefined =
    (showsMark && count('undefined', markedJson) < count('undefined', json)) ||
    (markedJson !== json && stringify(runWith('undefined').value) === json)
  const isSpelledNaN = json?.includes('NaN') && count('nan', stringify(runWith('1').value)) < count('nan', json)
  const isLeftOut = isDroppedMember || lacksMarkedText(actual.value, marked.value)
  return isDroppedItem || isSpelledUndefined || isSpelledNaN || (isLeftOut && !asksToLeaveOut(source, name))
}

const findSpoilingVariable = (source, run, actual) => {
  // Reads from a copy cannot be observed, so then each word that looks like a variable's name is tried.
  const words = usage.isCopied ? (source.match(/\b[A-Z][A-Z0-9_]*\b/g) ?? []) : []
  const names = new Set([...usage.unset, ...words.filter((word) => !(word in facts.env))])
  return [...names].find((name) => isSpoiltBy(name, source, run, actual))
}
