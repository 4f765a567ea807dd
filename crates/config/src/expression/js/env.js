// `process.env`, which notes how an expression uses it.

// What the current expression has done: the names that it has read, those of them that are unset, and whether it has
// listed all names, as a copy does.
let usage = { read: new Set(), unset: new Set(), isCopied: false }
// An unset variable that has a value for one trial run, as `{ name, value }`.
let pretended

const env = new Proxy(facts.env, {
  get(target, name) {
    if (typeof name !== 'string' || name === 'toJSON') return undefined
    if (name in target) {
      usage.read.add(name)
      return target[name]
    }
    usage.unset.add(name)
    return pretended?.name === name ? pretended.value : undefined
  },
  ownKeys(target) {
    usage.isCopied = true
    return Object.keys(target).concat(pretended?.name ?? [])
  },
  getOwnPropertyDescriptor(target, name) {
    if (pretended?.name === name) return { value: pretended.value, enumerable: true, configurable: true }
    if (Object.hasOwn(target, name)) usage.read.add(name)
    return Object.getOwnPropertyDescriptor(target, name)
  },
  // One expression must not change what the next one sees.
  set: () => false,
  defineProperty: () => false,
  deleteProperty: () => false,
  preventExtensions: () => false,
})
