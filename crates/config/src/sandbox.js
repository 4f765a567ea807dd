// Sets up the globals of `!!js` expressions, and returns the function that evaluates one.
(facts) => {
  'use strict'
  const { env, cwd, home, tmp, platform, arch } = JSON.parse(facts)
  const text = (value) => {
    if (typeof value !== 'string') throw new TypeError(`a path must be a string, not ${typeof value}`)
    return value
  }
  const normalize = (path) => {
    const absolute = text(path).startsWith('/')
    const kept = []
    for (const part of path.split('/')) {
      if (part === '' || part === '.') continue
      if (part !== '..') kept.push(part)
      else if (kept.length && kept.at(-1) !== '..') kept.pop()
      else if (!absolute) kept.push(part)
    }
    if (absolute && !kept.length) return '/'
    return (absolute ? '/' : '') + (kept.join('/') || '.') + (path.endsWith('/') ? '/' : '')
  }
  const trimmed = (path) => text(path).replace(/(?<=.)\/+$/, '')
  const resolve = (...parts) =>
    trimmed(normalize(parts.reduce((base, part) => (text(part).startsWith('/') ? part : `${base}/${part}`), cwd)))
  const basename = (path, suffix = '') => {
    const name = trimmed(path).split('/').at(-1)
    return suffix && name !== suffix && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name
  }
  // A member that Node has and we lack must not pass for `undefined`.
  const offering = (owner, members) =>
    new Proxy(members, {
      get(target, name) {
        if (typeof name !== 'string' || name === 'toJSON' || name in target) return target[name]
        throw new TypeError(`${owner}.${name} is not offered, only ${Object.keys(target).join(', ')}`)
      },
    })
  const path = offering('path', {
    sep: '/',
    delimiter: ':',
    normalize,
    resolve,
    basename,
    join: (...parts) => normalize(parts.filter(text).join('/')),
    isAbsolute: (path) => text(path).startsWith('/'),
    dirname: (path) => (trimmed(path).includes('/') ? trimmed(path).replace(/\/[^/]*$/, '') || '/' : '.'),
    extname: (path) => (basename(path) === '..' ? '' : (/(?<=.)\.[^.]*$/.exec(basename(path))?.[0] ?? '')),
    relative: (from, to) => {
      const [a, b] = [from, to].map((end) => resolve(end).split('/').filter(Boolean))
      while (a.length && a[0] === b[0]) a.shift(), b.shift()
      return [...a.map(() => '..'), ...b].join('/')
    },
    parse: (whole) => {
      const [root, base, ext] = [path.isAbsolute(whole) ? '/' : '', basename(whole), path.extname(whole)]
      const dir = trimmed(whole).includes('/') ? path.dirname(whole) : ''
      return { root, dir, base, ext, name: base.slice(0, base.length - ext.length) }
    },
    format: ({ root = '', dir, base, name = '', ext = '' }) =>
      (dir && dir !== root ? `${dir}/` : root) + (base || name + ext.replace(/^(?=[^.])/, '.')),
  })
  path.posix = path
  const os = offering('os', {
    EOL: '\n',
    homedir: () => home,
    tmpdir: () => tmp,
    platform: () => platform,
    arch: () => arch,
  })

  let read, unset, pretended, omitted
  const variables = new Proxy(Object.freeze(env), {
    get(target, name) {
      if (typeof name !== 'string' || name === 'toJSON') return undefined
      ;(name in target ? read : unset).add(name)
      return target[name] ?? pretended.get(name)
    },
  })
  const getBuiltinModule = (name) => {
    const module = new Map(Object.entries({ path, os })).get(name.replace(/^node:/, ''))
    if (!module) throw new Error(`only node:path and node:os are offered, not ${name}`)
    return module
  }
  const process = offering('process', Object.freeze({ env: variables, cwd: () => cwd, platform, arch, getBuiltinModule }))
  Function.prototype[Symbol.toPrimitive] = function () {
    throw new TypeError(`${this.name} is a function; write ${this.name}()`)
  }

  // These two pass over `undefined` without a trace, so they are made to count it.
  const [{ join }, { stringify }] = [Array.prototype, JSON]
  Array.prototype.join = function (separator) {
    if (unset?.size) Array.from(this, (item) => (omitted.items += item === undefined))
    return join.call(this, separator)
  }
  JSON.stringify = (value, ...rest) => {
    if (unset.size) stringify(value, (_, member) => ((omitted.members += member === undefined), member))
    return stringify(value, ...rest)
  }

  const MARK = 'zqunsetqz'
  const count = (word, json = '') => json.toLowerCase().split(word).length - 1
  const finite = (_, value) => {
    if (typeof value === 'number' && !Number.isFinite(value)) throw new RangeError(`the result is ${value}`)
    if (typeof value === 'function' || value instanceof Promise) throw new TypeError('the result is not plain data')
    return value
  }
  const isMissingText = (value, marked) =>
    value === undefined
      ? typeof marked === 'string' && marked.toLowerCase().includes(MARK)
      : value instanceof Object && Object.keys(value).some((key) => isMissingText(value[key], marked?.[key]))
  // `process.env.NAME ?? undefined` asks for a field to be left out. That excuses no variable that is only handed on.
  const meansUndefined = (source, name) => {
    const uses = source.split(name).slice(1).filter((after) => !/^\w/.test(after))
    const isOnlyHandedOn = uses.length && uses.every((after) => /^['"\]]*\s*[,:}]/.test(after))
    const isUnpacked = /\}\s*=[^=]/.test(source)
    return /(\?\?|\|\||[?:])\s*undefined\b/.test(source) && (isUnpacked || !isOnlyHandedOn)
  }

  return (source, asCondition) => {
    ;[read, unset, pretended, omitted] = [new Set(), new Set(), new Map(), { items: 0, members: 0 }]
    const report = (outcome) => stringify({ read: [...read], ...outcome })
    try {
      const run = new Function('process', 'source', '"use strict"; return eval(source)')
      const code = source.trimStart().startsWith('{') ? `(${source}\n)` : source
      const value = run(process, code)
      if (asCondition) return report({ json: stringify(Boolean(value)) })
      const json = stringify(value, finite)
      const omittedWhileUnset = omitted
      // Each unset variable is given a value in turn, to see what its absence has left in the result.
      for (const name of [...unset]) {
        const given = (word) => {
          ;[pretended, omitted] = [new Map([[name, word]]), { items: 0, members: 0 }]
          try {
            return run(process, code)
          } catch {
            return value
          }
        }
        const marked = given(MARK)
        const markedJson = stringify(marked)
        const shows = count(MARK, markedJson) > 0
        const isLeftOut = isMissingText(value, marked) || (shows && omitted.members < omittedWhileUnset.members)
        const asItem = shows && omitted.items < omittedWhileUnset.items
        const asWord =
          (shows && count('undefined', markedJson) < count('undefined', json)) ||
          (stringify(given('undefined')) === json && markedJson !== json)
        const asNumber = json?.includes('NaN') && count('nan', stringify(given('1'))) < count('nan', json)
        if (asItem || asWord || asNumber || (isLeftOut && !meansUndefined(source, name))) return report({ unset: [name] })
      }
      return report({ json })
    } catch (error) {
      return report({ error: String(error), unset: [...unset] })
    }
  }
}
