version: v2
clean: true
plugins:
  - local: [node, node_modules/ts-proto/protoc-gen-ts_proto]
    out: src/gen
    strategy: all
    opt:
      - outputServices=grpc-js
      - esModuleInterop=true
      - importSuffix=.js
      - env=node
      - oneof=unions-value
      - stringEnums=true
      - enumsAsLiterals=true
      - useExactTypes=false
      # A script must find `"verified": false`, not a missing key.
      - emitDefaultValues=json-methods
