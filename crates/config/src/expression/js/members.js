// Makes mistakes in an expression fail, where JavaScript would quietly give `undefined` or a function's source.

// Stands in for an object of Node's. Reading a member that Node may have and we lack is an error.
const onlyMembers = (owner, members) =>
  new Proxy(members, {
    get(target, name) {
      if (typeof name !== 'string' || name === 'toJSON' || name in target) return target[name]
      throw new TypeError(`${owner}.${name} is not offered, only ${Object.keys(target).join(', ')}`)
    },
  })

Function.prototype[Symbol.toPrimitive] = function () {
  throw new TypeError(`${this.name} is a function; write ${this.name}()`)
}
