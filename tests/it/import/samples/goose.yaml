GOOSE_MODE: auto
extensions:
  developer: {type: builtin, name: developer, enabled: true, bundled: true}
  local:
    type: stdio
    name: Local
    enabled: true
    cmd: fixture-server
    args:
      - scripted
    envs: {CITY: Zürich}
    env_keys: [MY_TOKEN]
    timeout: 600
    available_tools: [env]
  remote:
    type: streamable_http
    name: Remote
    enabled: true
    uri: ${REMOTE}
    env_keys: [REMOTE, MY_TOKEN]
    headers:
      Authorization: Bearer $MY_TOKEN
    timeout: null
    available_tools: []
