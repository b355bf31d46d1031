import { join } from 'node:path';
import { z } from 'zod';
import { MODEL_START_MS, MODEL_STOP_MS } from '../../core/mesh/timing.js';
import { messageOf } from '../../core/text.js';
import type { ModelConfig, RankConfig } from '../protocol/config.js';
import type { Host } from './host.js';
import type { Model } from './model-kind.js';
import { isAlive, processIdSchema, signalGroupAndWait, startDetached } from './processes.js';
import { DurableJsonFile } from './state-files.js';
import { unitModel } from './unit-model.js';

const SCHEMA = 'mnme-mesh-model/v1';
const DOCKER_TIMEOUT_MS = 5000;

const launchSchema = z.strictObject({ schema: z.literal(SCHEMA), process: processIdSchema.optional() });
type LaunchFile = DurableJsonFile<z.infer<typeof launchSchema>>;

/** Present from a launch until the model is known to be gone, so that a clean-up ends only what an agent started. */
export function modelLaunchFile(stateDir: string): LaunchFile {
  return new DurableJsonFile(join(stateDir, 'model.json'), launchSchema);
}

export function createModel({ model, stateDir }: RankConfig, host: Host): Model {
  const file = modelLaunchFile(stateDir);
  if (model.kind === 'unit') return unitModel(model.unit, () => file.write({ schema: SCHEMA }), host);
  return model.kind === 'docker' ? containerModel(model, file, host) : commandModel(model, file, stateDir);
}

const containerSchema = z.tuple([
  z.object({
    Image: z.string(),
    Name: z.string(),
    HostConfig: z.object({ RestartPolicy: z.object({ Name: z.string() }) }),
  }),
]);

function containerModel({ id, image, name }: ModelConfig & { kind: 'docker' }, file: LaunchFile, host: Host): Model {
  const docker = (args: string[], timeoutMs = DOCKER_TIMEOUT_MS): Promise<string> =>
    host.run(['docker', ...args, id], timeoutMs);

  const isRunning = async (): Promise<boolean> => {
    try {
      const said = (await docker(['inspect', '--format', '{{.State.Running}}'])).trim();
      if (said !== 'true' && said !== 'false') throw new Error('docker inspect said neither true nor false');
      return said === 'true';
    } catch (error) {
      if (/no such (container|object)/i.test(messageOf(error))) return false;
      throw error;
    }
  };

  return {
    isRunning,
    peek: isRunning,
    async verify() {
      const output = await docker(['inspect']).catch((cause) => {
        throw new Error('container_id: cannot inspect the container', { cause });
      });
      const [{ Image, Name, HostConfig }] = containerSchema.parse(JSON.parse(output));
      const policy = HostConfig.RestartPolicy.Name;
      if (Image !== image) throw new Error(`container_image: the container was made from ${Image}`);
      if (name && Name !== `/${name}`)
        throw new Error(`container_id: the container is named ${Name.slice(1)}, not ${name}`);
      // Docker would start it again behind the gate's back.
      if (policy && policy !== 'no') throw new Error(`container_id: the container has the restart policy "${policy}"`);
    },
    async start() {
      await file.write({ schema: SCHEMA });
      await docker(['start'], MODEL_START_MS);
    },
    async stop() {
      await docker(['stop', '-t', `${MODEL_STOP_MS / 1000}`], MODEL_STOP_MS + DOCKER_TIMEOUT_MS);
    },
    async kill() {
      // It fails for a container that has stopped already, and an unknown state is no reason not to try.
      await docker(['kill']).catch(async (error) => {
        if (await isRunning()) throw error;
      });
    },
  };
}

function commandModel({ argv, cwd }: ModelConfig & { kind: 'command' }, file: LaunchFile, stateDir: string): Model {
  let leader = file.read()?.process;
  const end = async (signal: NodeJS.Signals, waitMs: number): Promise<boolean> => {
    const ending = leader;
    if (ending && (await signalGroupAndWait(ending, signal, waitMs)) && leader === ending) leader = undefined;
    return leader === undefined;
  };

  return {
    verify: () => Promise.resolve(),
    peek: () => Promise.resolve(leader !== undefined && isAlive(leader)),
    async isRunning() {
      // As in a container, whatever the command started goes when the command does.
      return (leader !== undefined && isAlive(leader)) || !(await end('SIGKILL', 2000));
    },
    async start() {
      leader = await startDetached(argv, join(stateDir, 'model.log'), cwd);
      await file.write({ schema: SCHEMA, process: leader });
    },
    async stop() {
      const stopping = leader;
      if (stopping && !(await signalGroupAndWait(stopping, 'SIGTERM', MODEL_STOP_MS)))
        await signalGroupAndWait(stopping, 'SIGKILL', 2000);
    },
    async kill() {
      await end('SIGKILL', 2000);
    },
  };
}
