import { z } from 'zod';
import type { Timings } from '../core/operation/input.js';
import type { DeviceCredentials, LoginSource } from '../drivers/updaters/logins.js';
import { choosesTransport, endpoint, TRANSPORT, type Endpoint } from './endpoint.js';
import { duration, flag, keys, secret, section, text, wholeNumber, type Path } from './values.js';

const AS_IN_RMS = 'As in `rms`, whose values are the defaults.';
const PASSWORD = "The password; `{id}` in a path stands for the node's id.";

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
  pollInterval: duration('10s', '10ms', '1h').describe('Time between polls of a job.'),
  jobTimeout: duration('6h', '100ms', '30d').describe('How long a job may run.'),
  unknownTimeout: duration('1h', '100ms', '30d').describe('How long to look for proof after a lost reply or job.'),
  verifyTimeout: duration('15m', '100ms', '30d').describe("How long a node has to show its update's result."),
};
/** A BMC is polled more often than RMS, since a restart that shows in no other way must be seen. */
const REDFISH_PACE: Pace = paceOf(keys(PACE_KEYS).parse({ pollInterval: '2s' }));

export function updaterKeys(
  variable: Path,
  path: Path,
): { [Key in keyof UpdaterSettings]-?: z.ZodType<UpdaterSettings[Key]> } {
  return {
    rms: rms(path).optional().describe('How to reach RMS, which updates the hardware.'),
    redfish: z
      .preprocess((written) => (written === null ? {} : written), redfish(path).optional())
      .optional()
      .describe(
        'How to update [servers without RMS](redfish.md); beside `rms`, the shorter interval and longer timeouts apply to both.',
      ),
    credentials: section(credentials(variable, path)).describe("The devices' logins."),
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
  const channel = text
    .trim()
    .toLowerCase()
    .optional()
    .describe("The manifest's channel to flash; otherwise `prod`, or its only one.");
  return keys({
    ...endpoint(path),
    topologyType: text
      .optional()
      .describe('The topology for NMX configuration, such as `gb200_nvl72r1_c2g4_topology`.'),
    channel,
    ...PACE_KEYS,
  })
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
    tls: keys({ ca: path.describe("The CA of certificates that name the BMCs' IP addresses.") })
      .optional()
      .describe("Replaces the system's roots."),
    acceptAnyCertificate: flag
      .default(false)
      .describe('Sends the password to whoever answers, unless `bmc_sha256` pins the certificate.'),
    images: path.optional().describe('The folder of firmware images, which every worker and API needs.'),
    maxUploads: wholeNumber(1, 256).default(8).describe('Simultaneous uploads per worker.'),
    pollInterval: ifGiven('pollInterval').describe('Time between polls of a BMC, `2s` by default.'),
    jobTimeout: ifGiven('jobTimeout').describe(AS_IN_RMS),
    unknownTimeout: ifGiven('unknownTimeout').describe(AS_IN_RMS),
    verifyTimeout: ifGiven('verifyTimeout').describe(AS_IN_RMS),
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
    bmc: login('BMC', variable, path).optional().describe('The login for BMCs.'),
    nvos: login('NVOS', variable, path).optional().describe('The login for switches.'),
    logins: section(logins)
      .nullish()
      .transform((found) => (found?.size ? found : undefined))
      .describe("BMC logins by name, chosen by the inventory's `login` column."),
  });
}

function login(device: string, variable: Path, path: Path): z.ZodType<LoginSource> {
  return keys({
    username: text.describe("The account's name."),
    passwordEnv: variable.optional().describe(PASSWORD),
    passwordFile: path.optional().describe(PASSWORD),
  })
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
