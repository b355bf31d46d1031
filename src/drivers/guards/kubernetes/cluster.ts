import {
  ApiException,
  CoreV1Api,
  KubeConfig,
  Observable,
  PatchStrategy,
  type ConfigurationOptions,
  type V1Node,
  type V1Pod,
  type V1Status,
} from '@kubernetes/client-node';
import { clip, messageOf } from '../../../core/text.js';

const REQUEST_TIMEOUT_MS = 15_000;

/** The name under which the API server records the fields that we set. */
export const FIELD_MANAGER = 'mnme';

export interface ClusterOptions {
  /** Without one: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account. */
  kubeconfig?: string;
  context?: string;
}

/** The four calls that the guard makes, and so all that its role has to allow. */
export interface Cluster {
  node(name: string): Promise<V1Node | undefined>;
  /** False if the node has changed since it was read. */
  patchNode(node: V1Node, patch: { metadata: object; spec?: object }): Promise<boolean>;
  podsOn(node: V1Node): Promise<V1Pod[]>;
  /** Resolves to the reason if the eviction is refused. */
  evict(pod: V1Pod): Promise<string | undefined>;
}

export function connectCluster(options: ClusterOptions): Cluster {
  const { api, server } = loadClient(options);
  const failure = (action: string, error: unknown): Error =>
    new Error(`Kubernetes at ${server}: cannot ${action}: ${clip(reasonOf(error), 300)}`);

  return {
    node: (name) =>
      api.readNode({ name }, withDeadline()).catch((error: unknown) => {
        // A proxy's 404 says nothing about the node.
        if (statusOf(error)?.reason === 'NotFound' && statusOf(error)?.details?.kind === 'nodes') return undefined;
        throw failure(`read node ${name}`, error);
      }),

    patchNode({ metadata: { name = '', resourceVersion } = {} }, patch) {
      const body = { ...patch, metadata: { ...patch.metadata, resourceVersion } };
      return api.patchNode({ name, body, fieldManager: FIELD_MANAGER }, withDeadline(PatchStrategy.MergePatch)).then(
        () => true,
        (error: unknown) => {
          if (statusOf(error)?.code === 409) return false;
          throw failure(`change node ${name}`, error);
        },
      );
    },

    podsOn: ({ metadata: { name } = {} }) =>
      api.listPodForAllNamespaces({ fieldSelector: `spec.nodeName=${name}` }, withDeadline()).then(
        ({ items }) => items,
        (error: unknown) => Promise.reject(failure(`list the pods on ${name}`, error)),
      ),

    evict({ metadata: { name = '', namespace = '', uid } = {} }) {
      // The uid spares a successor of the same name on another node.
      const body = { metadata: { name, namespace }, deleteOptions: { preconditions: { uid } } };
      return api.createNamespacedPodEviction({ name, namespace, body }, withDeadline()).then(
        () => undefined,
        (error: unknown) => {
          const status = statusOf(error);
          if (status?.code === 404 || status?.code === 409) return undefined;
          // 500 is also the answer for a pod that two disruption budgets cover, and 403 for one that a policy protects.
          if (status?.code === 429 || status?.code === 500 || status?.code === 403)
            return status.details?.causes?.[0]?.message ?? reasonOf(error);
          throw failure(`evict pod ${namespace}/${name}`, error);
        },
      );
    },
  };
}

function loadClient({ kubeconfig, context }: ClusterOptions): { api: CoreV1Api; server: string } {
  const source = kubeconfig ?? 'the default kubeconfig';
  const config = new KubeConfig();
  try {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromDefault();
  } catch (error) {
    // Only the first line, and no cause: a YAML error goes on to quote the file, credentials and all.
    // eslint-disable-next-line preserve-caught-error
    throw new Error(`cannot read ${source}: ${messageOf(error).split('\n')[0]}`);
  }
  if (context) config.setCurrentContext(context);
  const server = config.getCurrentCluster()?.server;
  // Having found nothing, the client makes up this address.
  if (!kubeconfig && server === 'http://localhost:8080') {
    throw new Error('found no Kubernetes credentials: give the guard a kubeconfig, or run mnme in a pod');
  }
  if (!server) throw new Error(`${source} has no cluster for the context "${config.getCurrentContext() ?? ''}"`);
  return { api: config.makeApiClient(CoreV1Api), server };
}

function withDeadline(contentType?: string): ConfigurationOptions {
  return {
    middlewareMergeStrategy: 'append',
    middleware: [
      {
        pre(request) {
          request.setSignal(AbortSignal.timeout(REQUEST_TIMEOUT_MS));
          if (contentType) request.setHeaderParam('Content-Type', contentType);
          return new Observable(Promise.resolve(request));
        },
        post: (response) => new Observable(Promise.resolve(response)),
      },
    ],
  };
}

function statusOf(error: unknown): V1Status | undefined {
  if (!(error instanceof ApiException)) return undefined;
  try {
    return { ...(typeof error.body === 'string' ? JSON.parse(error.body) : error.body), code: error.code };
  } catch {
    return { code: error.code };
  }
}

function reasonOf(error: unknown): string {
  const status = statusOf(error);
  if (status) return status.message ?? `HTTP status ${status.code}`;
  const timedOut = error instanceof Error && error.name === 'AbortError';
  return timedOut ? `no answer within ${REQUEST_TIMEOUT_MS / 1000} seconds` : messageOf(error);
}
