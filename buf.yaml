version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except:
    # The service's name and its first four RPCs are fixed by NICo's design, and several RPCs answer with one status.
    - SERVICE_SUFFIX
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
  ignore:
    # Other people's APIs: their names are on the wire.
    - proto/nico
    - proto/rms
    - proto/grpc
breaking:
  use: [FILE]
