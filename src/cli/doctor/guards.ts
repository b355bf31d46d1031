// Checks of the guards, through the drivers that operations use.
import { askGuards, NO_OPERATION } from '../../app/site-reads.js';
import type { GuardSettings } from '../../config/guards.js';
import type { SiteFile } from '../../config/site-file.js';
import { errorsIn, reportsOn, type GuardAnswer } from '../../core/site/guarding.js';
import type { SiteNode } from '../../core/site/node.js';
import { count, messageOf, someOf } from '../../core/text.js';
import type { Guard } from '../../drivers/guards/guard.js';
import type { OpenSite } from '../../server/open-site.js';
import { failure, namesOf, ok, warning, type Finding, type Verdict } from './finding.js';

const GUARD_FIXES: Record<GuardSettings['kind'], string> = {
  command: 'run the program by hand with the argument "status"; docs/guards/command.md has what it must print',
  nico: 'check inventory.nico.address and its tls files',
  kubernetes: 'check kubeconfig and context, and apply deploy/kubernetes/rbac.yaml',
  slurm: 'check conf and binDir, and that "scontrol show node" works for the user who runs mnme',
  mesh: 'check config, and that "mnme mesh status" reaches every rank',
};
const MATCH_NAMES = "make each tray's hostname in the inventory the name that its scheduler uses";

export async function checkGuards(file: SiteFile, site: OpenSite, trays: readonly SiteNode[]): Promise<Finding[]> {
  const answers = await askGuards(site.guards, NO_OPERATION, trays);
  const findings = await Promise.all(
    file.guards.map(async ({ kind }, at): Promise<Finding[]> => {
      const [guard, answer] = [site.guards[at], answers[at]];
      if (!guard || !answer) return [];
      const concerns = 'error' in answer ? [] : await judgeSetUp(kind, guard, trays);
      // Its objection says more than a list of every tray would.
      const isBlind = 'reports' in answer && answer.reports.size === 0 && concerns.length > 0;
      return [...(isBlind ? [] : [judgeGuard(kind, answer, trays)]), ...concerns].map((verdict) => ({
        check: `guard ${kind}`,
        ...verdict,
      }));
    }),
  );
  return [...findings.flat(), { check: 'guard coverage', ...judgeCoverage(answers, trays) }];
}

async function judgeSetUp(kind: GuardSettings['kind'], guard: Guard, trays: readonly SiteNode[]): Promise<Verdict[]> {
  try {
    const [objections = [], concerns = []] = await Promise.all([
      guard.objections?.(trays, trays),
      guard.concerns?.(trays),
    ]);
    return [
      ...objections.map(({ detail, fix }) => failure(detail, fix)),
      ...concerns.map(({ detail, fix }) => warning(detail, fix)),
    ];
  } catch (error) {
    return [failure(`its set-up cannot be read: ${messageOf(error)}`, GUARD_FIXES[kind])];
  }
}

function judgeGuard(kind: GuardSettings['kind'], answer: GuardAnswer, trays: readonly SiteNode[]): Verdict {
  if ('error' in answer) return failure(answer.error, GUARD_FIXES[kind]);
  const reports = [...answer.reports.values()];
  const ambiguities = new Set(reports.flatMap(({ ambiguity }) => ambiguity ?? []));
  if (ambiguities.size > 0) return failure(someOf([...ambiguities], 3, '; '), MATCH_NAMES);
  const omitted = trays.filter(({ id }) => answer.reports.get(id)?.unanswered);
  if (omitted.length > 0) {
    const why = reports.find(({ unanswered }) => unanswered)?.unanswered;
    return failure(`it does not answer for ${namesOf(omitted)}: ${why}`, GUARD_FIXES[kind]);
  }
  const unknown = trays.filter(({ id }) => !answer.reports.has(id));
  const known = `knows ${trays.length - unknown.length} of ${count(trays.length, 'tray')}`;
  // A mesh is a few trays by design.
  if (unknown.length === 0 || kind === 'mesh') return ok(known);
  return warning(`${known}, and not ${namesOf(unknown)}`, `if it runs work on those, ${MATCH_NAMES}`);
}

function judgeCoverage(answers: readonly GuardAnswer[], trays: readonly SiteNode[]): Verdict {
  if (errorsIn(answers).length > 0) return { status: 'skipped', detail: 'it needs an answer from every guard' };
  const strays = trays.filter(({ id }) => reportsOn(id, answers).length === 0);
  if (strays.length === 0) return ok('every tray has a guard');
  return failure(
    `no guard knows ${namesOf(strays)}, so work that impacts them cannot start`,
    answers.length === 0 ? 'add a guard to the site file; see docs/guards.md' : `add a guard, or ${MATCH_NAMES}`,
  );
}
