// The steps that only a remedy takes.
import { Context } from '@temporalio/activity';
import type { Drivers } from '../app/drivers.js';
import { isStillAlerting } from '../app/faults.js';
import { mayBeInUse } from '../app/marks.js';
import type { OperationRef } from '../core/operation/input.js';
import type { FaultSeen } from '../core/operation/settling.js';
import type { Remedy } from '../core/remediation/ladder.js';
import { nameOfRung } from '../core/remediation/rules.js';
import { messageOf } from '../core/text.js';
import { createCheck } from '../drivers/check.js';
import { refuseIfReset, createWantedCheck } from './current-run.js';
import { poll, type PollOptions, type WithDigest } from './poll.js';

export interface RemedyActivities {
  /** Resolves to why the site's program failed, if it did. */
  runRemedy(ref: OperationRef, remedy: Remedy): Promise<string | undefined>;
  lookAtFault(subject: { ref: OperationRef; remedy: Remedy }, polling?: PollOptions): Promise<FaultSeen & WithDigest>;
}

export function createRemedyActivities(drivers: Drivers): RemedyActivities {
  return {
    async runRemedy(ref, { node: id, fault, rung, name }) {
      refuseIfReset(ref);
      // From the site file and not from the history, so that access to Temporal is no leave to run a program.
      const program = drivers.remediation?.rules.find((rule) => rule.name === fault.rule)?.ladder[rung];
      const node = (await drivers.inventory.topology()).nodes.get(id);
      if (typeof program !== 'object' || nameOfRung(program) !== name || !node)
        return 'it or its node has left the site file';
      if (await mayBeInUse(drivers, ref, [node])) return 'it was not run, as the node is no longer known to be empty';
      const { cwd, env } = drivers.programPlace();
      const place = { cwd, env: { ...env, MNME_NODE: id, MNME_HOST: node.hostname ?? node.hostIp ?? id } };
      await createWantedCheck(drivers.temporal)();
      const told = { id, kind: node.kind, hostname: node.hostname, activities: [] };
      const [failure] = await createCheck({ name, ...program }, place).run(
        ref.id,
        [told],
        Context.current().cancellationSignal,
      );
      return failure?.note;
    },

    lookAtFault({ ref, remedy }, polling) {
      refuseIfReset(ref);
      const look = (): Promise<FaultSeen> =>
        isStillAlerting(drivers, remedy).then(
          (isBack) => ({ isBack }),
          (error: unknown) => ({ isBack: false, problem: `its health cannot be read: ${messageOf(error)}` }),
        );
      return poll(polling, look, ({ isBack }) => isBack);
    },
  };
}
