// `mnme mesh check`: all that the agent would refuse at start-up, found in one go. Every check only reads.
import { describePoll, type PollResult } from '../../core/mesh/health.js';
import type { Argv } from '../../core/mesh/objects.js';
import { recoveryGap } from '../../core/mesh/problems.js';
import { messageOf } from '../../core/text.js';
import { findProgram } from '../../mesh/agent/check-programs.js';
import type { Host } from '../../mesh/agent/host.js';
import { managementIdentity, portFault, readInterfaces } from '../../mesh/agent/links.js';
import { Markers } from '../../mesh/agent/markers.js';
import { Marks } from '../../mesh/agent/marks.js';
import { MemoryFile } from '../../mesh/agent/memory.js';
import { createModel } from '../../mesh/agent/model.js';
import { Network } from '../../mesh/agent/network.js';
import { requirePrivateFolder } from '../../mesh/agent/state-files.js';
import { MeshClient } from '../../mesh/protocol/client.js';
import { loadRankConfig, type RankConfig } from '../../mesh/protocol/config.js';
import { describeIgnoredKeys } from '../../mesh/protocol/json-file.js';
import { examine, failure, ok, warning, type Finding, type Verdict } from '../doctor/finding.js';

export async function checkRank(file: string, host: Host): Promise<Finding[]> {
  let config: RankConfig;
  try {
    config = loadRankConfig(file);
  } catch (error) {
    return [{ check: 'files', ...failure(messageOf(error), 'correct it; docs/mesh-setup.md has every key') }];
  }
  const checks = [checkFolders, checkPrograms, checkLinks, checkObjects, checkMarker, checkModel, checkAgents];
  const findings = await Promise.all(checks.map((check) => check(config, host)));
  const ignored = describeIgnoredKeys(config.ignoredKeys).map((detail) => ({
    check: 'files',
    ...warning(detail, 'correct the key if it was meant for mnme'),
  }));
  return [{ check: 'files', ...ok(`rank ${config.rank} of mesh ${config.mesh.id}`) }, ...ignored, ...findings.flat()];
}

function checkFolders(config: RankConfig): Promise<Finding[]> {
  const fix = 'name a folder that only root can write to';
  return Promise.all([
    examine('state_dir', fix, () => {
      requirePrivateFolder(config.stateDir, 'state_dir', { create: false });
      return ok(config.stateDir);
    }),
    examine('marks_dir', fix, () => {
      requirePrivateFolder(config.marksDir, 'marks_dir', { create: false });
      new MemoryFile(config).read();
      const held = new Marks(config).operations('held');
      if (held.length === 0) return ok(config.marksDir);
      return warning(`the rank is held for maintenance ${held.join(', ')}`, 'wait for the operation to end');
    }),
  ]);
}

/** The site's programs are looked for and not run, since they may change the host. */
function checkPrograms({ model, beforeStart, liveness }: RankConfig): Promise<Finding[]> {
  const programs = {
    flock: { argv: ['flock'] as Argv, cwd: '/' },
    model_command: model.kind === 'command' ? model : undefined,
    before_start: beforeStart,
    liveness,
  };
  const findings = Object.entries(programs).flatMap(([key, program]) => {
    if (!program) return [];
    return examine(key, 'install the program, and make it executable', async () => ok(await findProgram(key, program)));
  });
  return Promise.all(findings);
}

function checkLinks(config: RankConfig, host: Host): Promise<Finding[]> {
  const { links, address } = config;
  const fix = 'make the host agree with the files; mnme never sets an address or an MTU';
  return Promise.all([
    examine('management', fix, async () => {
      const { netdev } = managementIdentity(await readInterfaces(host), config);
      return ok(`${address} is on ${netdev}`);
    }),
    ...links.ports.map((port) =>
      examine(port.netdev, fix, async () => {
        const fault = await portFault(host, await readInterfaces(host), port, true);
        return fault ? failure(fault, fix) : ok(`${port.address}, with GID ${port.gidIndex} of ${port.rdmaDevice}`);
      }),
    ),
  ]);
}

async function checkObjects(config: RankConfig, host: Host): Promise<Finding[]> {
  const fix = config.ring ? 'remove what is in the way' : 'have the tool that keeps the fabric mend it';
  const finding = await examine('network objects', fix, async () => {
    const { objects } = new Network(config, host);
    const detail = await objects.survey();
    return objects.note
      ? warning(`${detail}; ${objects.note}`, "stop sparkring's units before you start mnme's")
      : ok(detail);
  });
  return [finding];
}

async function checkMarker(config: RankConfig): Promise<Finding[]> {
  const { ring } = config;
  if (!ring) return [];
  const fix = "install the marker that the site file names, and stop any other tool's markers";
  const finding = await examine('marker', fix, () => {
    new Markers(config).verify();
    return ok(ring.marker.binary);
  });
  return [finding];
}

function checkModel(config: RankConfig, host: Host): Promise<Finding[]> {
  return Promise.all([
    examine('model', 'make the container or unit agree with the service config', async () => {
      const model = createModel(config, host);
      await model.verify();
      if (!(await model.peek())) return ok('it is stopped');
      const detail = 'it is running, and stopping or restarting any agent stops it on every rank';
      return warning(detail, 'before an upgrade or a switch, stop it at a time of your choosing');
    }),
  ]);
}

async function checkAgents({ mesh }: RankConfig, host: Host): Promise<Finding[]> {
  const polls = await new MeshClient(mesh, host.dial).poll();
  const gap = recoveryGap(polls);
  return [
    ...polls.map((poll) => ({ check: `agent ${poll.rank}`, ...judgeAgent(poll) })),
    ...(gap ? [{ check: 'auto_recover', ...warning(gap, 'set it on every rank, and restart their agents') }] : []),
  ];
}

function judgeAgent(poll: PollResult): Verdict {
  const detail = describePoll(poll);
  if (poll.kind === 'silent') return warning(detail, 'start its agent, once it passes this check');
  if (poll.kind === 'untrusted')
    return failure(detail, "give every rank the same release, files and key, and stop sparkring's units");
  return ok(detail);
}
