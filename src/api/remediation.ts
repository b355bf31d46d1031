import { readRemediation, loadRemedies, REMEDY_ORIGIN } from '../app/faults.js';
import { REMEDIATION_ID, resumeRemediationSignal } from '../app/messages/remediation.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import type { PastRemedy } from '../core/remediation/ladder.js';
import { newRemediationRecord, type RemediationRecord } from '../core/remediation/record.js';
import { NO_REMEDIATION } from '../core/remediation/rules.js';
import { messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import * as wire from '../gen/mnme/v1/remediation.js';
import type { Backend } from './backend.js';
import { anyReason } from './from-wire.js';
import { readRows } from './lists.js';
import { retire, reinstate, listRetired } from './retirement.js';
import type { Rpcs } from './service.js';
import { orderSite } from './site.js';
import { auditToWire } from './to-wire.js';

const REMEDIES_LISTED = 1000;

/** Each RPC with the role that it needs. */
export function remediationRpcs(backend: Backend): Rpcs<wire.RemediationService> {
  return {
    getRemediation: { role: 'viewer', answer: (request) => remediationStatusOf(backend, request) },
    resumeRemediation: {
      role: 'admin',
      async answer(request, { caller }) {
        const order = parseOrRefuse(anyReason, request);
        const ifAbsent = new Refusal('FAILED_PRECONDITION', 'the site has no remediation, or it has not started yet');
        await orderSite(
          backend,
          { workflowId: REMEDIATION_ID, signal: resumeRemediationSignal, ifAbsent },
          order,
          caller,
        );
        log.info({ caller: caller.name, ...order }, 'resume remediation');
        return remediationStatusOf(backend);
      },
    },
    retireNodes: { role: 'admin', answer: async (request, visitor) => retire(backend, request, visitor) },
    reinstateNodes: { role: 'admin', answer: async (request, visitor) => reinstate(backend, request, visitor) },
  };
}

/** It never throws: the past is in the record, and can be told without Temporal. */
export async function readPresentFaults({ remediation, temporal }: Backend): Promise<RemediationRecord> {
  if (!remediation) return newRemediationRecord();
  try {
    return (await temporal.withDeadline(Date.now() + 5000, () => readRemediation(temporal))) ?? newRemediationRecord();
  } catch (error) {
    return { ...newRemediationRecord(), problem: { since: 0, why: `it does not answer: ${messageOf(error)}` } };
  }
}

export function remedyToWire({ id, node, fault, name, outcome, at }: PastRemedy): wire.Remedy {
  return {
    ...{ maintenanceId: { value: id }, nodeId: node, rule: fault.rule, fault: fault.text, remedy: name, outcome },
    faultTime: new Date(fault.since),
    endTime: outcome === 'open' ? undefined : new Date(at),
  };
}

export async function remediationStatusOf(
  backend: Backend,
  { since, pageToken = '' }: Partial<wire.GetRemediationRequest> = {},
): Promise<wire.RemediationStatus> {
  const settings = backend.remediation;
  const from = since?.getTime() ?? siteTime() - (settings ?? NO_REMEDIATION).rememberMs;
  const { rows, nextPageToken } = await readRows({ pageSize: REMEDIES_LISTED, pageToken }, (page) =>
    backend.store.list({ since: from, origin: REMEDY_ORIGIN }, page),
  );
  const [record, remedies, retired] = await Promise.all([
    readPresentFaults(backend),
    loadRemedies(backend.store, rows),
    listRetired(backend),
  ]);
  return {
    mode: settings ? (settings.observeOnly ? 'observing' : 'on') : 'off',
    faults: record.faults.map(({ node, fault: { rule, text, since }, standing, detail }) => ({
      ...{ nodeId: node, rule, text, standing, detail },
      since: new Date(since),
    })),
    faultCount: record.faultCount,
    storm: record.storm?.why ?? '',
    problem: record.problem?.why ?? '',
    strayAlerts: record.strays,
    strayAlertCount: record.strayCount,
    remedies: remedies.toReversed().map(remedyToWire),
    nextPageToken,
    retired,
    audit: record.audit.map((entry) => auditToWire(entry, REMEDIATION_ID)),
  };
}
