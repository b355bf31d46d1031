import { Presets, SingleBar } from 'cli-progress';
import type { Command } from 'commander';
import type { DeepPartial, FindDriftRequest, FindDriftResponse, MnmeClient } from '../../client/index.js';
import { readManifest } from '../../config/read-manifest.js';
import { BaselineStatus } from '../../gen/mnme/v1/drift.js';
import { EXIT, ExitError, orRefused } from '../exit.js';
import { jsonText } from '../json.js';
import { nonEmpty, repeated } from '../options.js';
import { baselineView, driftView } from '../views/drift.js';
import { screenOf, wordFor } from '../views/style.js';
import { apiCommand, print, withApi, type ApiFlags } from './api-command.js';
import { scopeOf } from './names.js';
import { whereOption } from './request-options.js';

interface DriftFlags extends ApiFlags {
  rack?: string[];
  where?: Record<string, string>;
  firmware?: string;
}

export function driftCommand(): Command {
  return apiCommand('drift', "compare nodes with the site's manifests; exit 0 only if all are current")
    .argument('[nodes...]', 'ids, host names or Slurm host lists (default: the whole site)')
    .option('--rack <rack>', 'every node of a rack, or of a list such as r[1-4] (repeatable)', repeated)
    .addOption(whereOption())
    .option('--firmware <manifest>', 'compare only firmware, with this file or the site\'s "default"', nonEmpty)
    .action((names: string[], flags: DriftFlags) =>
      withApi(flags, async (api) => {
        const { firmware: file, where, rack } = flags;
        const firmwareVersion = file && file !== 'default' ? orRefused(() => readManifest(file)) : '';
        const found = await findDriftWithProgress(api, {
          scope: await scopeOf(api, names, rack),
          where,
          activities: file ? [{ activity: { $case: 'firmwareUpgrade', value: { firmwareVersion } } }] : [],
        });
        console.log(flags.json ? asJson(found) : driftView(found, screenOf()));
        if (found.nodes.some(({ state }) => state !== 'current')) process.exitCode = EXIT.failed;
      }),
    );
}

/** The whole stream as one message. It throws rather than return a part of it. */
export async function findDrift(
  api: MnmeClient,
  request: DeepPartial<FindDriftRequest>,
  onProgress?: (read: number, total: number) => void,
): Promise<FindDriftResponse> {
  let found: FindDriftResponse | undefined;
  for await (const message of api.findDrift(request)) {
    found ??= { ...message, nodes: [] };
    found.nodes.push(...message.nodes);
    onProgress?.(found.nodes.length, found.total);
  }
  if (found && found.nodes.length === found.total) return found;
  throw new ExitError(EXIT.unavailable, `the answer ended after ${found?.nodes.length ?? 0} nodes, and had more`);
}

/** The bar is drawn only on a terminal. */
async function findDriftWithProgress(
  api: MnmeClient,
  request: DeepPartial<FindDriftRequest>,
): Promise<FindDriftResponse> {
  const bar = new SingleBar(
    { format: 'Reading versions {bar} {value}/{total}', clearOnComplete: true, linewrap: true },
    Presets.shades_classic,
  );
  try {
    return await findDrift(api, request, (read, total) => (read === 0 ? bar.start(total, 0) : bar.update(read)));
  } finally {
    bar.stop();
  }
}

/** A line for each node, as a large site's would otherwise take millions. */
function asJson({ manifests, leftOut, nodes }: FindDriftResponse): string {
  const lines = nodes.map(({ node, state, parts, problem }) => {
    const { id, hostname, kind = '', rack } = node ?? {};
    return jsonText({ id, state, hostname, kind: wordFor(kind).replace(' ', '_'), rack, parts, problem });
  });
  return `{"manifests":${jsonText(manifests)},"leftOut":${leftOut},"nodes":[\n${lines.join(',\n')}\n]}`;
}

export function baselineCommand(): Command {
  const show = (flags: ApiFlags, status: BaselineStatus): void =>
    print(flags, BaselineStatus, status, () => baselineView(status, screenOf()));
  const resume = apiCommand('resume', 'let it repair again, also the nodes that were taken back')
    .option('--reason <text>', 'why, for the audit')
    .action((own: { reason?: string }, command: Command) => {
      // `baseline` takes the options that they share, wherever they stand.
      const flags = command.optsWithGlobals<ApiFlags>();
      return withApi(flags, async (api) => show(flags, await api.resumeBaseline({ reason: own.reason })));
    });
  return apiCommand('baseline', 'show what the last survey for drift found, and whether repairs are suspended')
    .allowExcessArguments(false)
    .action((flags: ApiFlags) => withApi(flags, async (api) => show(flags, await api.getBaseline())))
    .addCommand(resume);
}
