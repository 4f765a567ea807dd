name: Tools
version: 0.0.1
schema: v1
mcpServers:
  - name: local
    command: fixture-server
    args: [scripted]
    env:
      GIVEN: ${{ secrets.MY_TOKEN }}
      COPIED: ${{ secrets.FROM_FILE }}
      VERSION: 1.10
    connectionTimeout: 90000
  - name: remote
    type: streamable-http
    url: ${{ secrets.REMOTE }}
    apiKey: ${{ secrets.MY_TOKEN }}
    requestOptions:
      headers: {User-Agent: mine}
