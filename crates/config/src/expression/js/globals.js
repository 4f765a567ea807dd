// The names that an expression can use, as Node and DeepSeek Harness define them.

const os = onlyMembers('os', {
  EOL: '\n',
  homedir: () => facts.home,
  tmpdir: () => trimmed(facts.env.TMPDIR || facts.env.TMP || facts.env.TEMP || '/tmp'),
  platform: () => facts.platform,
  arch: () => facts.arch,
})

const modules = new Map(Object.entries({ path, os, url }))

const process = onlyMembers(
  'process',
  Object.freeze({
    env,
    cwd: () => facts.cwd,
    platform: facts.platform,
    arch: facts.arch,
    // A config that asks for this wants to run a script with Node, which this process is not.
    get execPath() {
      const node = natives.findNode()
      if (node === undefined) throw new Error('process.execPath stands for `node`, which is not on the PATH; install Node')
      return node
    },
    getBuiltinModule(name) {
      const module = modules.get(name.replace(/^node:/, ''))
      if (!module) throw new Error(`only node:path, node:os and node:url are offered, not ${name}`)
      return module
    },
  }),
)

// A path under `DSH_HOME`, or under `~/.dsh` if that is unset or blank.
const dshHomePath = (...parts) => {
  const folder = facts.env.DSH_HOME?.trim() ? facts.env.DSH_HOME : '~/.dsh'
  const expanded = /^~($|[/\\])/.test(folder) ? path.join(facts.home, folder.slice(2)) : folder
  return path.join(path.resolve(expanded), ...parts)
}

// `file` is the config file that holds the expression.
const globalsFor = (file) => {
  const context = { baseUrl: pathToFileURL(`${path.dirname(file)}/`).href, dshHomePath }
  return { process, URL, ...context, ctx: onlyMembers('ctx', context) }
}
