import type { SiteNode } from '../../core/site/node.js';
import { messageOf, someOf } from '../../core/text.js';

/** A failure stops work that the site file provides for. A warning does not, but deserves a look. */
export interface Finding {
  check: string;
  status: 'ok' | 'skipped' | 'warning' | 'failure';
  detail: string;
  fix?: string;
}

export type Verdict = Omit<Finding, 'check'>;

export const ok = (detail: string): Verdict => ({ status: 'ok', detail });
export const warning = (detail: string, fix: string): Verdict => ({ status: 'warning', detail, fix });
export const failure = (detail: string, fix: string): Verdict => ({ status: 'failure', detail, fix });

/** Runs one check. If it throws, that is a failure, and `fix` is what to do about it. */
export async function examine(check: string, fix: string, look: () => Verdict | Promise<Verdict>): Promise<Finding> {
  try {
    return { check, ...(await look()) };
  } catch (error) {
    return { check, ...failure(messageOf(error), fix) };
  }
}

export function namesOf(nodes: readonly SiteNode[]): string {
  return someOf(
    nodes.map(({ id, hostname }) => (hostname ? `${id} (${hostname})` : id)),
    10,
  );
}
