// `URL` and `node:url`. All parsing is done in `natives.rs`.

const parseUrl = (input, base) => natives.parseUrl(String(input), base === undefined ? base : String(base))

class URL {
  #href

  constructor(input, base) {
    this.href = parseUrl(input, base) ?? ''
  }
  static canParse(input, base) {
    return parseUrl(input, base) !== undefined
  }
  get href() {
    return this.#href
  }
  set href(value) {
    const href = parseUrl(value)
    // The input is not quoted, as it may hold a secret.
    if (href === undefined) throw new TypeError('Invalid URL')
    this.#href = href
  }
  get origin() {
    return natives.urlPart(this.#href, 'origin')
  }
  get searchParams() {
    throw new TypeError('searchParams is not offered; use search and encodeURIComponent')
  }
  toString() {
    return this.#href
  }
  toJSON() {
    return this.#href
  }
}
for (const part of ['protocol', 'username', 'password', 'host', 'hostname', 'port', 'pathname', 'search', 'hash']) {
  Object.defineProperty(URL.prototype, part, {
    get() {
      return natives.urlPart(this.href, part)
    },
    set(value) {
      this.href = natives.withUrlPart(this.href, part, String(value))
    },
  })
}

const fileURLToPath = (input) => {
  const { protocol, host, pathname } = new URL(input)
  if (protocol !== 'file:' || host) throw new TypeError('the URL must start with file:/// to be a path')
  if (/%2f/i.test(pathname)) throw new TypeError('a file URL must not have an encoded /')
  return decodeURIComponent(pathname)
}
const pathToFileURL = (file) => {
  const href = natives.fileUrl(path.resolve(file))
  return new URL(file.endsWith('/') && !href.endsWith('/') ? `${href}/` : href)
}
const url = onlyMembers('url', { URL, fileURLToPath, pathToFileURL })
