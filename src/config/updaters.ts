import { z } from 'zod';
import type { Timings } from '../core/operation/input.js';
import type { Login } from '../drivers/updaters/rms/devices.js';
import { choosesTransport, endpoint, TRANSPORT, type Endpoint } from './endpoint.js';
import { duration, keys, secret, section, text, type Path } from './values.js';

/** How often an updater is polled, and how long its work may take. */
interface Pace {
  pollIntervalMs: number;
  jobTimeoutMs: number;
  unknownTimeoutMs: number;
  verifyTimeoutMs: number;
}

const TIMING_KEYS = {
  pollInterval: duration('10s', '10ms', '1h'),
  jobTimeout: duration('6h', '100ms', '30d'),
  unknownTimeout: duration('1h', '100ms', '30d'),
  verifyTimeout: duration('15m', '100ms', '30d'),
};

/** The part of the site file that says how hardware is reached. */
export interface UpdaterSettings {
  rms?: Endpoint &
    Pace & {
      topologyType?: string;
      /** In lower case. */
      channel?: string;
    };
  credentials: { bmc?: () => Login; nvos?: () => Login };
}

export function updaterKeys(
  variable: Path,
  path: Path,
): { [Key in keyof UpdaterSettings]-?: z.ZodType<UpdaterSettings[Key]> } {
  return {
    rms: rms(path).optional(),
    credentials: section(keys({ bmc: login('BMC', variable, path), nvos: login('NVOS', variable, path) })),
  };
}

/** How often the hardware is polled, and how long its work may take. */
export function updaterTimings({
  rms,
}: UpdaterSettings): Pick<Timings, 'rmsPollMs' | 'jobTimeoutMs' | 'unknownTimeoutMs' | 'verifyTimeoutMs'> {
  const {
    pollIntervalMs: rmsPollMs,
    jobTimeoutMs,
    unknownTimeoutMs,
    verifyTimeoutMs,
  } = rms ?? paceOf(keys(TIMING_KEYS).parse({}));
  return { rmsPollMs, jobTimeoutMs, unknownTimeoutMs, verifyTimeoutMs };
}

function paceOf(written: Record<keyof typeof TIMING_KEYS, number>): Pace {
  return {
    pollIntervalMs: written.pollInterval,
    jobTimeoutMs: written.jobTimeout,
    unknownTimeoutMs: written.unknownTimeout,
    verifyTimeoutMs: written.verifyTimeout,
  };
}

function rms(path: Path): z.ZodType<UpdaterSettings['rms']> {
  return keys({
    ...endpoint(path),
    topologyType: text.optional(),
    channel: text.trim().toLowerCase().optional(),
    ...TIMING_KEYS,
  })
    .refine(choosesTransport, TRANSPORT)
    .transform((rms) => ({
      address: rms.address,
      tls: rms.tls,
      topologyType: rms.topologyType,
      channel: rms.channel,
      ...paceOf(rms),
    }));
}

function login(device: string, variable: Path, path: Path): z.ZodType<UpdaterSettings['credentials']['bmc']> {
  return keys({ username: text, passwordEnv: variable.optional(), passwordFile: path.optional() })
    .refine((login) => !login.passwordEnv !== !login.passwordFile, 'either passwordEnv or passwordFile')
    .transform(({ username, passwordEnv, passwordFile }) => {
      const password = secret(`the ${device} password`, passwordEnv, passwordFile);
      return () => ({ username, password: password() });
    })
    .optional();
}
