import { execFile } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pMap from 'p-map';
import { Agent, request } from 'undici';
import { freePort } from '../../src/drivers/free-port.js';
import { daemons } from './daemons.js';
import { program } from './install.js';

export type Kubernetes = Awaited<ReturnType<typeof startKubernetes>>;

/**
 * A real API server and etcd on loopback. There is no kubelet and no controller, so the test plays their part: a pod
 * that is evicted stays, terminating, until `endPod`. `kubeconfig` has only the role in deploy/kubernetes/rbac.yaml.
 */
export async function startKubernetes() {
  const { dir, start, ready, stop } = daemons();
  const [port, etcdPort, peerPort] = [await freePort(), await freePort(), await freePort()];
  const write = (name: string, text: string) => {
    writeFileSync(join(dir, name), text);
    return join(dir, name);
  };
  const kubeconfigFor = (name: string, token: string) =>
    write(
      `${name}.kubeconfig`,
      JSON.stringify({
        apiVersion: 'v1',
        kind: 'Config',
        'current-context': name,
        clusters: [
          {
            name,
            cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority': join(dir, 'apiserver.crt') },
          },
        ],
        users: [{ name, user: { token } }],
        contexts: [{ name, context: { cluster: name, user: name } }],
      }),
    );

  const [adminToken, strangerToken] = [randomUUID(), randomUUID()];
  const admin = kubeconfigFor('admin', adminToken);
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const signingKey = write('signing.key', privateKey.export({ type: 'pkcs1', format: 'pem' }).toString());
  const [etcd, peer] = [`http://127.0.0.1:${etcdPort}`, `http://127.0.0.1:${peerPort}`];

  start('etcd', [
    `--data-dir=${join(dir, 'etcd')}`,
    `--listen-client-urls=${etcd}`,
    `--advertise-client-urls=${etcd}`,
    `--listen-peer-urls=${peer}`,
    `--initial-advertise-peer-urls=${peer}`,
    `--initial-cluster=default=${peer}`,
  ]);
  start('kube-apiserver', [
    `--etcd-servers=${etcd}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    `--secure-port=${port}`,
    `--cert-dir=${dir}`,
    `--token-auth-file=${write('tokens.csv', `${adminToken},admin,1,system:masters\n${strangerToken},stranger,2\n`)}`,
    '--authorization-mode=RBAC',
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    '--service-account-issuer=https://localhost',
    '--service-cluster-ip-range=10.0.0.0/24',
    '--disable-admission-plugins=ServiceAccount',
  ]);

  /** As a person with every right. */
  async function kubectl(...args: string[]) {
    const all = [`--kubeconfig=${admin}`, `--cache-dir=${join(dir, 'cache')}`, ...args];
    return (await promisify(execFile)(program('kubectl'), all, { maxBuffer: 1 << 26 })).stdout.trim();
  }
  const create = (object: object) =>
    kubectl('create', '--validate=false', '-f', write(`${randomUUID()}.json`, JSON.stringify(object)));
  const setStatus = (kind: string, name: string, status: object, namespace = 'default') =>
    kubectl(
      'patch',
      kind,
      name,
      `--namespace=${namespace}`,
      '--subresource=status',
      '--type=merge',
      '-p',
      JSON.stringify({ status }),
    );
  const get = async (kind: string, name: string) => JSON.parse(await kubectl('get', kind, name, '-o=json'));

  await ready(() => kubectl('get', '--raw=/readyz'));
  await ready(() => kubectl('get', 'namespace', 'default'));
  await ready(() => kubectl('apply', '-f', 'deploy/kubernetes/rbac.yaml'));

  return {
    kubeconfig: kubeconfigFor('mnme', await kubectl('create', 'token', 'mnme', '--namespace=mnme')),
    /** Of a user who may do nothing. */
    strangerKubeconfig: kubeconfigFor('stranger', strangerToken),
    /** Of a user who may not list nodes. */
    async unlistingKubeconfig() {
      const rules = [
        { apiGroups: [''], resources: ['nodes'], verbs: ['get', 'patch'] },
        { apiGroups: [''], resources: ['pods'], verbs: ['list'] },
        { apiGroups: [''], resources: ['pods/eviction'], verbs: ['create'] },
      ];
      await create({
        apiVersion: 'rbac.authorization.k8s.io/v1',
        kind: 'ClusterRole',
        metadata: { name: 'old' },
        rules,
      });
      await kubectl('create', 'serviceaccount', 'old');
      await kubectl('create', 'clusterrolebinding', 'old', '--clusterrole=old', '--serviceaccount=default:old');
      return kubeconfigFor('old', await kubectl('create', 'token', 'old'));
    },
    dir,
    adminKubeconfig: admin,
    kubeconfigFor,
    kubectl,
    create,
    get,
    setStatus,
    stop,

    /** A real kube-scheduler, which places the pods that name no node. */
    startScheduler: () => start('kube-scheduler', [`--kubeconfig=${admin}`, '--leader-elect=false', '--secure-port=0']),

    addNode: (name: string, status = {}) =>
      create({
        apiVersion: 'v1',
        kind: 'Node',
        // Labelled as a kubelet would. The API server keeps no managedFields for an object created bare.
        metadata: { name, labels: { 'kubernetes.io/hostname': name } },
        status: { conditions: [{ type: 'Ready', status: 'True' }], ...status },
      }),

    /** Much quicker than kubectl, which creates one at a time. */
    async createMany(path: string, objects: object[]) {
      const dispatcher = new Agent({ connect: { ca: readFileSync(join(dir, 'apiserver.crt')) } });
      const headers = { authorization: `Bearer ${adminToken}`, 'content-type': 'application/json' };
      const post = async (object: object) => {
        const options = { dispatcher, headers, method: 'POST', body: JSON.stringify(object) };
        const { statusCode, body } = await request(`https://127.0.0.1:${port}/api/v1/${path}`, options);
        const said = await body.text();
        if (statusCode !== 201) throw new Error(said);
      };
      await pMap(objects, post, { concurrency: 32 }).finally(() => dispatcher.close());
    },

    /** How often nodes and pods have been read, by the API server's own count. */
    async reads() {
      const metrics = await kubectl('get', '--raw=/metrics');
      const counts = metrics.matchAll(
        /^apiserver_request_total\{.*resource="(?:nodes|pods)".*verb="(?:GET|LIST)".* (\d+)$/gm,
      );
      return [...counts].reduce((sum, [, amount]) => sum + Number(amount), 0);
    },

    isCordoned: async (name: string) => (await get('node', name)).spec.unschedulable === true,

    async addPod(
      name: string,
      nodeName: string,
      { metadata = {}, phase = 'Running', spec: more = {}, status = {} } = {},
    ) {
      const spec = { nodeName, containers: [{ name: 'main', image: 'none' }], ...more };
      await create({ apiVersion: 'v1', kind: 'Pod', metadata: { name, labels: { app: name }, ...metadata }, spec });
      await setStatus(
        'pod',
        name,
        { phase, conditions: [{ type: 'Ready', status: 'True' }], ...status },
        metadata.namespace,
      );
    },

    endPod: (name: string) => kubectl('delete', 'pod', name, '--force', '--grace-period=0'),

    /** A disruption budget, named after the pod, that allows no eviction. */
    async protectPod(name: string) {
      await kubectl('create', 'poddisruptionbudget', name, `--selector=app=${name}`, '--min-available=1');
      const counts = { currentHealthy: 1, desiredHealthy: 1, expectedPods: 1, disruptionsAllowed: 0 };
      await setStatus('poddisruptionbudget', name, { observedGeneration: 1, ...counts });
    },
  };
}
