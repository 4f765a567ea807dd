# The MCP project's reference memory server.
# Install it first: npm install --global @modelcontextprotocol/server-memory@2026.7.4
- insert:
    - id: memory-mcp-reference
      name: mcp-client
      config:
        serverName: reference_memory
        transport: stdio
        command: mcp-server-memory
        # It has one memory wherever you are, so one process serves all of your agents.
        scope: user
        # Each write replaces its whole file, so writes that overlap all succeed and only one survives.
        maxConcurrentCalls: 1
        env:
          # Its own default lies inside the installed package, where an upgrade would delete it.
          MEMORY_FILE_PATH: !!js >-
            process.env.MEMORY_FILE_PATH?.trim() ||
            `${process.getBuiltinModule('node:os').homedir()}/.dsh-mcp-reference-memory.jsonl`
