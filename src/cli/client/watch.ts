import type { Command } from 'commander';
import logUpdate from 'log-update';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MnmeClient } from '../../client/index.js';
import { isFinal } from '../../core/operation/record.js';
import { MultiNodeMaintenanceStatus } from '../../gen/mnme/v1/maintenance.js';
import { RolloutStatus } from '../../gen/mnme/v1/rollout.js';
import { EXIT, exitCodeOf, ExitError } from '../exit.js';
import { printJson } from '../json.js';
import { progressFacts, progressView } from '../views/progress.js';
import { rolloutFacts, rolloutProgressView, unitsToShow } from '../views/rollout-progress.js';
import { screenOf, stateOf, timeOf, type Screen, type Tracked } from '../views/style.js';
import { apiCommand, isPassing, withApi, type ApiFlags } from './api-command.js';
import { findOperations, findSubject } from './subject.js';

export function watchCommand(): Command {
  return apiCommand('watch', 'follow an operation or a rollout until it ends or is held; the exit code tells which')
    .argument('<id>', 'the operation or rollout')
    .action((id: string, flags: ApiFlags) =>
      withApi(flags, async (api) => {
        const subject = await findSubject(api, id);
        await ('units' in subject ? watchRollout : watchOperation)(api, subject.id?.value ?? id, flags);
      }),
    );
}

/** After a request has been accepted. Its id is shown before a watch too, since that may fail to connect. */
export async function followOrHint(
  id: string,
  isWatched: boolean | undefined,
  watch: () => Promise<void>,
): Promise<void> {
  if (isWatched || process.stderr.isTTY) console.error(`Accepted. Follow it with: mnme watch ${id}`);
  if (isWatched) await watch();
}

export function watchOperation(api: MnmeClient, id: string, flags: ApiFlags): Promise<void> {
  return follow(flags, {
    open: () => api.watchMultiNodeMaintenance({ maintenanceId: { value: id } }),
    toJson: MultiNodeMaintenanceStatus.toJSON,
    facts: progressFacts,
    frame: (status, screen) => progressView(status, Date.now(), screen),
  });
}

/** So many of a rollout's running operations are asked for their step. */
const OPERATIONS_FOLLOWED = 20;

export function watchRollout(api: MnmeClient, id: string, flags: ApiFlags): Promise<void> {
  let operations = new Map<string | undefined, MultiNodeMaintenanceStatus>();
  return follow(flags, {
    open: () => api.watchRollout({ rolloutId: { value: id } }),
    toJson: RolloutStatus.toJSON,
    facts: rolloutFacts,
    frame: (rollout, screen) => rolloutProgressView(rollout, operations, Date.now(), screen),
    async refresh(rollout) {
      const running = unitsToShow(rollout).flatMap(
        ({ state, operationId }) => (state === 'In Progress' && operationId) || [],
      );
      operations = await findOperations(api, running.slice(0, OPERATIONS_FOLLOWED)).catch(() => new Map());
    },
  });
}

interface Feed<Status> {
  open(): AsyncIterable<Status>;
  toJson(status: Status): unknown;
  facts(status: Status): Map<string, string>;
  frame(status: Status, screen: Screen): string;
  /** Fetches what a frame needs besides the status. */
  refresh?(status: Status): Promise<void>;
}

interface Display<Status> {
  show(status: Status): void;
  close?(): void;
}

async function follow<Status extends Tracked>({ json }: ApiFlags, feed: Feed<Status>): Promise<void> {
  const isLive = process.stdout.isTTY && process.env.TERM !== 'dumb';
  const display: Display<Status> = json
    ? { show: (status) => printJson(feed.toJson(status), 0) }
    : (isLive ? liveDisplay : lineDisplay)(feed);
  try {
    for await (const status of persistently(feed.open)) {
      display.show(status);
      const state = stateOf(status);
      if (state !== 'Held' && !isFinal(state)) continue;
      process.exitCode = exitCodeOf(state);
      return;
    }
  } finally {
    display.close?.();
  }
  // To a script, 0 means that the work is done.
  throw new ExitError(EXIT.unavailable, 'the API ended the watch before the work had ended; watch it again');
}

function lineDisplay<Status extends Tracked>({ facts }: Feed<Status>): Display<Status> {
  let printed = new Map<string, string>();
  return {
    show(status) {
      const now = facts(status);
      for (const [key, line] of now) if (printed.get(key) !== line) console.log(`${timeOf(new Date())}  ${line}`);
      printed = now;
    },
  };
}

/** Redrawn at each change and each second, which keeps the clocks going and follows a change of size. */
function liveDisplay<Status>({ frame, refresh }: Feed<Status>): Display<Status> {
  let latest: Status | undefined;
  let refreshing: Promise<void> | undefined;
  const draw = (): void => {
    const { columns, rows } = screenOf();
    // The cursor takes a row.
    if (latest) logUpdate(frame(latest, { columns, rows: Math.max(1, rows - 1) }));
  };
  const timer = setInterval(() => {
    draw();
    if (latest) refreshing ??= refresh?.(latest).finally(() => (refreshing = undefined));
  }, 1000);
  return {
    show(status) {
      latest = status;
      draw();
    },
    close() {
      clearInterval(timer);
      logUpdate.done();
    },
  };
}

const RECONNECT_FOR_MS = 120_000;

/** A watch of hours outlives a restart of the API. One that never connected fails at once. */
export async function* persistently<T>(open: () => AsyncIterable<T>): AsyncGenerator<T> {
  for (let giveUpAt: number | undefined = 0; ; await sleep(1000)) {
    try {
      for await (const message of open()) {
        giveUpAt = undefined;
        yield message;
      }
      return;
    } catch (error) {
      giveUpAt ??= Date.now() + RECONNECT_FOR_MS;
      if (!isPassing(error) || Date.now() > giveUpAt) throw error;
    }
  }
}
