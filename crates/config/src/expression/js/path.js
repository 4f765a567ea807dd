// `node:path`, for POSIX paths.

const asPath = (value) => {
  if (typeof value !== 'string') throw new TypeError(`a path must be a string, not ${typeof value}`)
  return value
}
const normalize = (path) => {
  const absolute = asPath(path).startsWith('/')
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
const trimmed = (path) => asPath(path).replace(/(?<=.)\/+$/, '')
const resolve = (...parts) =>
  trimmed(normalize(parts.reduce((base, part) => (asPath(part).startsWith('/') ? part : `${base}/${part}`), facts.cwd)))
const basename = (path, suffix = '') => {
  const name = trimmed(path).split('/').at(-1)
  return suffix && name !== suffix && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name
}
const path = onlyMembers('path', {
  sep: '/',
  delimiter: ':',
  normalize,
  resolve,
  basename,
  join: (...parts) => normalize(parts.filter(asPath).join('/')),
  isAbsolute: (path) => asPath(path).startsWith('/'),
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
