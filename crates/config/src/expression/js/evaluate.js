// Evaluates one expression, and gives the JSON of a `Report` (see `mod.rs`).

const onlyPlainData = (_, value) => {
  if (typeof value === 'number' && !Number.isFinite(value)) throw new RangeError(`the result is ${value}`)
  if (typeof value === 'function' || value instanceof Promise) throw new TypeError('the result is not plain data')
  return value
}

const evaluate = (source, file, asCondition) => {
  usage = { read: new Set(), unset: new Set(), isCopied: false }
  const report = (outcome) => stringify({ read: [...usage.read], ...outcome })
  try {
    const globals = globalsFor(file)
    const withGlobals = new Function(...Object.keys(globals), 'source', '"use strict"; return eval(source)')
    // Without parentheses, an object would be read as a block.
    const code = source.trimStart().startsWith('{') ? `(${source}\n)` : source
    const run = () => withGlobals(...Object.values(globals), code)
    const actual = observe(run)
    if (asCondition) return report({ json: stringify(Boolean(actual.value)) })
    const json = stringify(actual.value, onlyPlainData)
    const unset = findSpoilingVariable(source, run, actual)
    return report(unset === undefined ? { json } : { unset: [unset] })
  } catch (error) {
    return report({ error: String(error), unset: [...usage.unset] })
  }
}
