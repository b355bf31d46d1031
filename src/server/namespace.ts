import { setTimeout as sleep } from 'node:timers/promises';
import { status } from '@grpc/grpc-js';
import { isGrpcServiceError, type Client } from '@temporalio/client';
import { msToTs } from '@temporalio/common';
import proto from '@temporalio/proto';
import { NODES_KEY, SEARCH_KEYS } from '../app/messages/listing.js';
import { readNamespace } from '../app/namespace.js';
import { messageOf } from '../core/text.js';
import { DAY } from '../core/time.js';
import { log } from '../drivers/log.js';

/** A record that is lost is filled again from this much of the past. */
export const RETENTION_DAYS = 90;
/** Temporal caches a namespace's search attributes for up to a minute, on each of its hosts. */
const ATTRIBUTES_APPEAR_MS = 150_000;

const { INDEXED_VALUE_TYPE_KEYWORD, INDEXED_VALUE_TYPE_KEYWORD_LIST } = proto.temporal.api.enums.v1.IndexedValueType;

/** Creates the namespace and the search attributes where they are missing. Any number of processes may do so at once. */
export async function setUpNamespace(temporal: Client): Promise<void> {
  const { namespace } = temporal.options;
  const days = await retentionDays(temporal);
  if (days === undefined) {
    await temporal.workflowService
      .registerNamespace({ namespace, workflowExecutionRetentionPeriod: msToTs(RETENTION_DAYS * DAY) })
      .catch((error: unknown) => hasCode(error, status.ALREADY_EXISTS) || Promise.reject(error));
  } else if (days < RETENTION_DAYS) {
    // Others may use the namespace, so its retention is not ours to change.
    log.warn(shortRetention(namespace, days));
  }

  // The namespace may have no room for the one that mnme can do without, or be too new to take any yet.
  const addAll = (): Promise<unknown> => addSearchAttributes(temporal, [...SEARCH_KEYS, NODES_KEY]);
  if (!(await hasSearchAttributes(temporal, [NODES_KEY]))) await addAll().catch(() => undefined);

  const deadline = Date.now() + ATTRIBUTES_APPEAR_MS;
  for (let tries = 0; !(await hasSearchAttributes(temporal)); tries++) {
    const failure = await addAll()
      .catch((error: unknown) =>
        hasCode(error, status.NOT_FOUND) ? Promise.reject(error) : addSearchAttributes(temporal),
      )
      .then(
        () => undefined,
        (error: unknown) => error,
      );
    if (Date.now() > deadline || hasCode(failure, status.PERMISSION_DENIED) || hasCode(failure, status.UNIMPLEMENTED)) {
      throw new Error(
        `${missingAttributes(namespace)}; mnme could not: ${messageOf(failure ?? 'they did not appear')}`,
      );
    }
    await sleep(Math.min(500, 20 * tries));
  }
}

export async function retentionDays(temporal: Client): Promise<number | undefined> {
  try {
    return (await readNamespace(temporal)).retentionMs / DAY;
  } catch (error) {
    if (hasCode(error, status.NOT_FOUND)) return undefined;
    throw error;
  }
}

export async function extendRetention({ workflowService, options }: Client): Promise<void> {
  const config = { workflowExecutionRetentionTtl: msToTs(RETENTION_DAYS * DAY) };
  await workflowService.updateNamespace({ namespace: options.namespace, config });
}

/** Asked by using them, which needs no more rights than mnme has anyway. */
export function hasSearchAttributes(temporal: Client, keys = SEARCH_KEYS): Promise<boolean> {
  const isMissing = (error: unknown): boolean =>
    hasCode(error, status.INVALID_ARGUMENT) || hasCode(error, status.NOT_FOUND);
  return temporal.workflowService
    .listWorkflowExecutions({
      namespace: temporal.options.namespace,
      pageSize: 1,
      query: keys.map(({ name }) => `${name} = 'x'`).join(' AND '),
    })
    .then(
      () => true,
      (error: unknown) => (isMissing(error) ? false : Promise.reject(error)),
    );
}

async function addSearchAttributes({ connection, options: { namespace } }: Client, keys = SEARCH_KEYS): Promise<void> {
  const { customAttributes } = await connection.operatorService.listSearchAttributes({ namespace });
  const missing = keys.filter(({ name }) => !(name in customAttributes));
  if (missing.length === 0) return;
  const types = missing.map(
    ({ name, type }) =>
      [name, type === 'KEYWORD' ? INDEXED_VALUE_TYPE_KEYWORD : INDEXED_VALUE_TYPE_KEYWORD_LIST] as const,
  );
  await connection.operatorService.addSearchAttributes({ namespace, searchAttributes: Object.fromEntries(types) });
}

function shortRetention(namespace: string, days: number): string {
  const fix = `temporal operator namespace update --namespace ${namespace} --retention ${RETENTION_DAYS}d`;
  return `namespace ${namespace} keeps ended work for only ${Number(days.toFixed(2))} d, and a lost record gets back no more; raise that with "${fix}"`;
}

export function missingAttributes(namespace: string): string {
  const wanted = SEARCH_KEYS.map(({ name, type }) => `${name} (${type === 'KEYWORD' ? 'Keyword' : 'KeywordList'})`);
  return `add these search attributes to namespace ${namespace}: ${wanted.join(', ')}`;
}

function hasCode(error: unknown, code: status): boolean {
  return isGrpcServiceError(error) && error.code === code;
}
