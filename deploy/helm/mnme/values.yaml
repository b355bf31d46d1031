# See docs/production.md.

# Built from the Dockerfile, and pushed to your own registry.
image: ''

temporal:
  address: temporal-frontend:7233
  namespace: default
  # Where a browser finds its Web UI, for the fleet page's links.
  ui: ''

# The site file. The chart adds `api.tls` and `store`.
site: {}
# Files that it names, such as nodes.csv, by name. They stand beside it.
files: {}
# A Secret whose keys become files under /etc/mnme-secrets, for the site file's passwords and keys.
secret: ''
# A Secret with tls.crt, tls.key and ca.crt, for the API and the fleet page.
tlsSecret: ''
# A Secret whose key `url` has the address of the record's PostgreSQL database.
storeSecret: ''

# Gives the pods the rights that the kubernetes guard needs.
kubernetesGuard: true

api:
  replicas: 2
  resources:
    requests: { cpu: 250m, memory: 512Mi }
worker:
  replicas: 2
  resources:
    requests: { cpu: '1', memory: 2Gi }

# mnme waits for every pod to leave a tray, its own too, so keep it off the trays that it updates.
nodeSelector: {}
tolerations: []
