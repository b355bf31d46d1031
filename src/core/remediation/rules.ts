// The site's rules, and the fault that they find on a node.
import { isLeak, blockingAlerts, type Alert } from '../site/health.js';
import { clip } from '../text.js';
import { DAY } from '../time.js';

export const BUILT_IN_REMEDIES = ['restart', 'hard-restart', 'reflash'] as const;
export type Rung = (typeof BUILT_IN_REMEDIES)[number] | { run: string[]; timeoutMs: number };

export interface Rule {
  name: string;
  /** If it has both lists, an alert must fit both. */
  when: { alert?: string[]; reason?: string[] };
  /** An empty one leaves the node alone, as for a job's own error. */
  ladder: Rung[];
  /** Alerts, by id or classification, that do not keep its remedies from starting. */
  ignore: string[];
  ignoreWindows: boolean;
  /** Its alert does not clear by itself, so the checks alone say whether the node is mended. */
  latches: boolean;
}

export interface RemediationSettings {
  rules: Rule[];
  rememberMs: number;
  settleMs: number;
  storm: { nodes: number; withinMs: number };
  observeOnly: boolean;
}

/** What the site says is wrong with one node. */
export interface Symptoms {
  alerts: readonly Alert[];
  /** Of someone else's drain. */
  drainReason?: string;
}

export interface Fault {
  rule: string;
  text: string;
  /** The id of its alert. Without one, it is the drain. */
  alert?: string;
  /** Someone else's drain that a rule fits, which is the site's leave to lift it. */
  drainReason?: string;
  /** When its source says that it began. */
  since?: number;
}

export function nameOfRung(rung: Rung): string {
  return typeof rung === 'string' ? rung : `run ${clip(rung.run[0] ?? '', 60)}`;
}

/** Each symptom belongs to the first rule that fits it. Of these rules, the first that has a remedy is used. */
export function findFault(rules: readonly Rule[], { alerts, drainReason }: Symptoms): Fault | undefined {
  const ofDrain = drainReason === undefined ? undefined : ruleFor(rules, { message: drainReason });
  const lifted = ofDrain?.ladder.length ? drainReason : undefined;
  const ofAlerts = alerts.map((alert) => ruleFor(rules, alert));
  const rule = rules.find((one) => one.ladder.length > 0 && (one === ofDrain || ofAlerts.includes(one)));
  if (!rule) return undefined;
  const alert = rule === ofDrain ? undefined : alerts[ofAlerts.indexOf(rule)];
  const text = alert ? [alert.id, alert.message].filter(Boolean).join(': ') : (drainReason ?? '');
  return { rule: rule.name, text: clip(text, 200), alert: alert?.id, drainReason: lifted, since: alert?.since };
}

export function ruleFor(rules: readonly Rule[], { id, message = '' }: Partial<Alert>): Rule | undefined {
  return rules.find(
    ({ when: { alert, reason } }) =>
      (!alert || alert.some((name) => name.toLowerCase() === id?.toLowerCase())) &&
      (!reason || reason.some((phrase) => wordsOf(message).includes(wordsOf(phrase)))),
  );
}

/** "XID 79" is in "Xid: 79," and not in "XID 790". */
function wordsOf(text: string): string {
  return ` ${
    text
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu)
      ?.join(' ') ?? ''
  } `;
}

/** A scheduler's word that it has lost the node. */
export const OUT_OF_REACH = ['NotReady', 'NotResponding'];
const DOWN = [...OUT_OF_REACH, 'Down', 'Failing', 'InvalidRegistration'];

/** The alerts of the faulty node that keep a remedy from starting. No rule excuses a leak. */
export function alertsAgainst(rules: readonly Rule[], name: string, alerts: readonly Alert[]): Alert[] {
  const ignored = [...DOWN, ...(rules.find((rule) => rule.name === name)?.ignore ?? [])];
  const unexcused = alerts.filter((alert) => !ignored.includes(alert.id) && !ruleFor(rules, alert));
  return [...new Set([...alerts.filter(isLeak), ...blockingAlerts(unexcused, ignored)])];
}

export const NO_REMEDIATION: RemediationSettings = {
  rules: [],
  rememberMs: 7 * DAY,
  settleMs: 0,
  storm: { nodes: Infinity, withinMs: 0 },
  observeOnly: false,
};
