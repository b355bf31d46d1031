# The simulated site of docker-compose.yml. prepare.js writes the files under state/.
inventory:
  nico: { address: 127.0.0.1:1079, insecure: true }
rms:
  address: 127.0.0.1:8801
  insecure: true
  topologyType: gb200_nvl72r1_c2g4_topology
  pollInterval: 500ms
credentials:
  bmc: { username: admin, passwordFile: state/device-password }
  nvos: { username: admin, passwordFile: state/device-password }
guards:
  - kind: nico
safeguard:
  grace: 2m
  pollInterval: 500ms
budget:
  maxUnavailable: 50%
manifests:
  firmware: state/manifest.json
  nvos: state/manifest.json
secrets:
  keys:
    - { id: first, keyFile: state/encryption-key }
api:
  tls: { ca: state/ca.pem, cert: state/server.pem, key: state/server.key }
  viewers: [viewer]
  admins: [admin]
  bypass: [admin]
store: { urlEnv: RECORD_URL }
