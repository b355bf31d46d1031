# A site without RMS, whose servers are those of "mnme sim --bmcs 4". docs/redfish.md has every key.
# Paths are relative to this file.
inventory:
  file: nodes.csv
redfish:
  images: firmware # a folder
  # The simulator makes a new certificate at each start. For real BMCs, set tls.ca or the column bmc_sha256.
  acceptAnyCertificate: true
  pollInterval: 500ms
credentials:
  bmc: { username: admin, passwordEnv: BMC_PASSWORD }
guards: # also: kind: kubernetes, kind: slurm
  - kind: command
    run: [../guard]
safeguard:
  pollInterval: 1s
budget:
  maxUnavailable: 50%
manifests:
  firmware: firmware.json
