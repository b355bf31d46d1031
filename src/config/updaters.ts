import { z } from 'zod';
import type { Timings } from '../core/operation/input.js';
import type { DeviceCredentials, LoginSource } from '../drivers/updaters/logins.js';
import { choosesTransport, endpoint, TRANSPORT, type Endpoint } from './endpoint.js';
import { duration, flag, keys, secret, section, text, wholeNumber, type Path } from './values.js';

/** How often an updater is polled, and how long its work may take. */
interface Pace {
  pollIntervalMs: number;
  jobTimeoutMs: number;
  unknownTimeoutMs: number;
  verifyTimeoutMs: number;
}

interface RmsSettings extends Endpoint, Pace {
  topologyType?: string;
  /** In lower case. */
  channel?: string;
}

interface RedfishSettings {
  ca?: string;
  acceptAnyCertificate: boolean;
  /** The folder of firmware images. */
  images?: string;
  maxUploads: number;
  /** Only what the file says. */
  pace: Partial<Pace>;
}

/** The part of the site file that says how hardware is reached. */
export interface UpdaterSettings {
  rms?: RmsSettings;
  redfish?: RedfishSettings;
  credentials: DeviceCredentials;
}

const PACE_KEYS = {
  pollInterval: duration('10s', '10ms', '1h'),
  jobTimeout: duration('6h', '100ms', '30d'),
  unknownTimeout: duration('1h', '100ms', '30d'),
  verifyTimeout: duration('15m', '100ms', '30d'),
};
/** A BMC is polled more often than RMS, since a restart that shows in no other way must be seen. */
const REDFISH_PACE: Pace = paceOf(keys(PACE_KEYS).parse({ pollInterval: '2s' }));

export function updaterKeys(
  variable: Path,
  path: Path,
): { [Key in keyof UpdaterSettings]-?: z.ZodType<UpdaterSettings[Key]> } {
  return {
    rms: rms(path).optional(),
    redfish: z.preprocess((written) => (written === null ? {} : written), redfish(path).optional()).optional(),
    credentials: section(credentials(variable, path)),
  };
}

/** An operation may have nodes of both updaters, and has one pace: the shorter interval, and the longer timeouts. */
export function updaterTimings({
  rms,
  redfish,
}: UpdaterSettings): Pick<Timings, 'rmsPollMs' | 'jobTimeoutMs' | 'unknownTimeoutMs' | 'verifyTimeoutMs'> {
  const redfishPollMs = rms && !redfish ? Infinity : (redfish?.pace.pollIntervalMs ?? REDFISH_PACE.pollIntervalMs);
  const longer = (key: keyof Pace): number => {
    const given = [rms?.[key], redfish?.pace[key]].filter((value) => value !== undefined);
    return given.length > 0 ? Math.max(...given) : REDFISH_PACE[key];
  };
  return {
    rmsPollMs: Math.min(rms?.pollIntervalMs ?? Infinity, redfishPollMs),
    jobTimeoutMs: longer('jobTimeoutMs'),
    unknownTimeoutMs: longer('unknownTimeoutMs'),
    verifyTimeoutMs: longer('verifyTimeoutMs'),
  };
}

function paceOf<T>(written: Record<keyof typeof PACE_KEYS, T>): Record<keyof Pace, T> {
  return {
    pollIntervalMs: written.pollInterval,
    jobTimeoutMs: written.jobTimeout,
    unknownTimeoutMs: written.unknownTimeout,
    verifyTimeoutMs: written.verifyTimeout,
  };
}

function rms(path: Path): z.ZodType<RmsSettings> {
  const channel = text.trim().toLowerCase().optional();
  return keys({ ...endpoint(path), topologyType: text.optional(), channel, ...PACE_KEYS })
    .refine(choosesTransport, TRANSPORT)
    .transform(({ address, tls, topologyType, channel, ...pace }) => ({
      address,
      tls,
      topologyType,
      channel,
      ...paceOf(pace),
    }));
}

function redfish(path: Path): z.ZodType<RedfishSettings> {
  // A pipe of its own, or the key's default would fill it in.
  const ifGiven = (key: keyof typeof PACE_KEYS): z.ZodType<number | undefined> =>
    z.unknown().pipe(PACE_KEYS[key]).optional();
  return keys({
    tls: keys({ ca: path }).optional(),
    acceptAnyCertificate: flag.default(false),
    images: path.optional(),
    maxUploads: wholeNumber(1, 256).default(8),
    pollInterval: ifGiven('pollInterval'),
    jobTimeout: ifGiven('jobTimeout'),
    unknownTimeout: ifGiven('unknownTimeout'),
    verifyTimeout: ifGiven('verifyTimeout'),
  })
    .refine(({ tls, acceptAnyCertificate }) => !(tls && acceptAnyCertificate), 'tls or acceptAnyCertificate, not both')
    .transform(({ tls, acceptAnyCertificate, images, maxUploads, ...pace }) => ({
      ca: tls?.ca,
      acceptAnyCertificate,
      images,
      maxUploads,
      pace: paceOf<number | undefined>(pace),
    }));
}

function credentials(variable: Path, path: Path): z.ZodType<DeviceCredentials> {
  const logins = z
    .record(text, login('BMC', variable, path), 'names, each with its username and password')
    .transform((byName) => new Map(Object.entries(byName)));
  return keys({
    bmc: login('BMC', variable, path).optional(),
    nvos: login('NVOS', variable, path).optional(),
    logins: section(logins)
      .nullish()
      .transform((found) => (found?.size ? found : undefined)),
  });
}

function login(device: string, variable: Path, path: Path): z.ZodType<LoginSource> {
  return keys({ username: text, passwordEnv: variable.optional(), passwordFile: path.optional() })
    .refine((login) => !login.passwordEnv !== !login.passwordFile, 'either passwordEnv or passwordFile')
    .transform(({ username, passwordEnv, passwordFile }) => (nodeId?: string) => {
      const file = passwordFile?.replaceAll('{id}', () => fileNameOf(nodeId));
      return { username, password: secret(`the ${device} password`, passwordEnv, file)() };
    });
}

/** An id must not lead to another folder, or its BMC would be sent whatever file is there. */
function fileNameOf(nodeId = ''): string {
  if (/^\.*$|[/\\]/.test(nodeId)) throw new Error(`the id "${nodeId}" cannot stand for {id} in a file's name`);
  return nodeId;
}
