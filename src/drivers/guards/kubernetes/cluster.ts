import {
  ApiException,
  CoreV1Api,
  KubeConfig,
  Observable,
  PatchStrategy,
  type ConfigurationOptions,
  type RequestContext,
  type V1ListMeta,
  type V1Status,
} from '@kubernetes/client-node';
import { clip, messageOf } from '../../../core/text.js';
import { FIELD_MANAGER, nodeOf, podOf, type ClusterNode, type Pod } from './objects.js';

const REQUEST_TIMEOUT_MS = 15_000;
export const PAGE_SIZE = 500;
const ONLY_METADATA = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

export interface ClusterOptions {
  /** Without one: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account. */
  kubeconfig?: string;
  context?: string;
}

export interface NodePatch {
  metadata: object;
  spec?: object;
}

/** The calls that the guard makes, and so all that its role has to allow. */
export interface Cluster {
  node(name: string): Promise<ClusterNode | undefined>;
  nodes(): Promise<ClusterNode[]>;
  /** Much less to send. */
  nodeNames(): Promise<string[]>;
  /** False if the node has changed since it was read. */
  patchNode(node: ClusterNode, patch: NodePatch, dryRun?: 'All'): Promise<boolean>;
  /** Those on one node, or on any. */
  pods(nodeName?: string): Promise<Pod[]>;
  /** Resolves to the reason if the pod is not evicted. A budget, a policy and a webhook each refuse in their own way. */
  evict(pod: Pod): Promise<string | undefined>;
}

export function connectCluster(options: ClusterOptions): Cluster {
  const { api, server } = loadClient(options);
  const failure = (action: string, error: unknown): Error =>
    new Error(`Kubernetes at ${server}: cannot ${action}: ${clip(reasonOf(error), 300)}`);

  const listNodes = (headers = {}): Promise<ClusterNode[]> =>
    allPages((page) => api.listNode(page, withDeadline(headers)), nodeOf).catch((error: unknown) => {
      const isForbidden = statusOf(error)?.reason === 'Forbidden';
      throw failure(`list the nodes${isForbidden ? ', which deploy/kubernetes/rbac.yaml allows' : ''}`, error);
    });

  return {
    node: (name) =>
      api
        .readNode({ name }, withDeadline())
        .then(nodeOf)
        .catch((error: unknown) => {
          // A proxy's 404 says nothing about the node.
          if (statusOf(error)?.reason === 'NotFound' && statusOf(error)?.details?.kind === 'nodes') return undefined;
          throw failure(`read node ${name}`, error);
        }),

    nodes: () => listNodes(),
    nodeNames: async () => (await listNodes({ Accept: ONLY_METADATA })).map(({ name }) => name),

    patchNode({ name, resourceVersion }, patch, dryRun) {
      const body = { ...patch, metadata: { ...patch.metadata, resourceVersion } };
      const asMerge = withDeadline({ 'Content-Type': PatchStrategy.MergePatch });
      return api.patchNode({ name, body, dryRun, fieldManager: FIELD_MANAGER }, asMerge).then(
        () => true,
        (error: unknown) => {
          if (statusOf(error)?.code === 409) return false;
          throw failure(`change node ${name}`, error);
        },
      );
    },

    pods(nodeName) {
      const fieldSelector = nodeName ? `spec.nodeName=${nodeName}` : 'spec.nodeName!=';
      return allPages((page) => api.listPodForAllNamespaces({ ...page, fieldSelector }, withDeadline()), podOf).catch(
        (error: unknown) => Promise.reject(failure(`list the pods${nodeName ? ` on ${nodeName}` : ''}`, error)),
      );
    },

    evict({ name, namespace, uid }) {
      // The uid spares a successor of the same name on another node.
      const body = { metadata: { name, namespace }, deleteOptions: { preconditions: { uid } } };
      return api.createNamespacedPodEviction({ name, namespace, body }, withDeadline()).then(
        () => undefined,
        (error: unknown) => statusOf(error)?.details?.causes?.[0]?.message ?? reasonOf(error),
      );
    },
  };
}

async function allPages<Item, Kept>(
  list: (page: { limit: number; _continue?: string }) => Promise<{ items: Item[]; metadata?: V1ListMeta }>,
  keep: (item: Item) => Kept,
): Promise<Kept[]> {
  const kept: Kept[] = [];
  let next: string | undefined;
  do {
    const { items, metadata } = await list({ limit: PAGE_SIZE, _continue: next });
    // A proxy's empty answer says nothing about what there is.
    if (!metadata?.resourceVersion) throw new Error('the answer is not a list');
    // An empty list of metadata has null for its items.
    for (const item of items ?? []) kept.push(keep(item));
    next = metadata._continue;
  } while (next);
  return kept;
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

function withDeadline(headers: Record<string, string> = {}): ConfigurationOptions {
  let sent: RequestContext | undefined;
  return {
    middlewareMergeStrategy: 'append',
    middleware: [
      {
        pre(request) {
          sent = request;
          request.setSignal(AbortSignal.timeout(REQUEST_TIMEOUT_MS));
          for (const [name, value] of Object.entries(headers)) request.setHeaderParam(name, value);
          return new Observable(Promise.resolve(request));
        },
        post(response) {
          // The client opens a connection for each request, and would leave it open for seconds.
          sent
            ?.getDispatcher()
            ?.close()
            .catch(() => undefined);
          return new Observable(Promise.resolve(response));
        },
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
  const timedOut = error instanceof Error && error.name === 'TimeoutError';
  return timedOut ? `no answer within ${REQUEST_TIMEOUT_MS / 1000} seconds` : messageOf(error);
}
