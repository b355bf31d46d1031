// The requests that change a server. Each is sent once, and says what is known of its fate.
import { randomUUID } from 'node:crypto';
import { basename } from 'node:path';
import { Readable } from 'node:stream';
import type { Package } from '../../../core/redfish/manifest.js';
import type { Route } from '../../../core/redfish/upload.js';
import type { Submission } from '../../../core/site/hardware.js';
import { messageOf } from '../../../core/text.js';
import type { Bmc } from './bmc.js';
import type { Action, Layout } from './discover.js';
import type { CheckedImage } from './images.js';
import * as resource from './resources.js';
import { BmcError, type Reply, type Request } from './transport.js';

const ACTION_TIMEOUT_MS = 120_000;
/** An upload gets the time of an action, and one second more for each of these. */
const SLOWEST_BYTES_PER_SECOND = 250_000;
const COME_BACK_LATER =
  /^(UpdateInProgress|ResourceInUse|InvalidOperationForSystemState|ServiceTemporarilyUnavailable)$/;

/** In order of preference. A host is forced off only if the request says so. */
const RESET_TYPES = {
  on: ['On', 'ForceOn'],
  off: ['GracefulShutdown'],
  cut: ['ForceOff'],
  'bmc-reset': ['GracefulRestart', 'ForceRestart'],
} as const;

export type Reset = keyof typeof RESET_TYPES | 'aux-cycle';

/** The request for a reset. It throws if the BMC has none. */
export function resetRequest(layout: Layout, reset: Reset): { target: string; body: object } {
  if (reset === 'aux-cycle') return layout.auxCycle ?? unfit('its BMC has no action that cuts standby power');
  const action = reset === 'bmc-reset' ? layout.managerReset : layout.hostReset;
  const ResetType = action && RESET_TYPES[reset].find((type) => allows(action, type));
  if (ResetType) return { target: action.target, body: { ResetType } };
  return unfit(
    `its BMC offers no ${RESET_TYPES[reset].join(' or ')} of ${reset === 'bmc-reset' ? 'itself' : 'the host'}`,
  );
}

export async function sendReset(bmc: Bmc, layout: Layout, reset: Reset): Promise<Submission> {
  const { target, body } = resetRequest(layout, reset);
  // Some BMCs demand a precondition of every action.
  const answer = await post(bmc, target, asJson(body, reset === 'bmc-reset' ? { 'if-match': '*' } : {}));
  return 'kind' in answer ? answer : { kind: 'done' };
}

/** How this BMC would get the package. It throws if it cannot. */
export function routeOf(layout: Layout, { file, url }: Package, { bytes }: CheckedImage): Route {
  const { multipartPush, simpleUpdate, privatePush, maxImageBytes = Infinity, vendor } = layout;
  if (!layout.updatesEnabled) unfit("its BMC's update service is switched off");
  if (bytes > maxImageBytes)
    unfit(`image ${file} has ${bytes} bytes, and its BMC's MaxImageSizeBytes is ${maxImageBytes}`);
  if (multipartPush) return 'push';
  if (!simpleUpdate) {
    const offer = privatePush
      ? `only its vendor's own upload form (HttpPushUri ${privatePush})`
      : 'no way to take an image';
    unfit(`its BMC, by ${vendor.name}, offers ${offer}; mnme needs multipart push or SimpleUpdate`);
  }
  if (!url) unfit(`its BMC, by ${vendor.name}, has no multipart push and can only download; give ${file} a url`);
  return allows(simpleUpdate, protocolOf(url)) ? 'download' : unfit(`its BMC cannot download over ${protocolOf(url)}`);
}

export async function sendImage(
  bmc: Bmc,
  layout: Layout,
  one: Package,
  image: CheckedImage,
  parameters: object,
  accessToken?: string,
): Promise<Submission> {
  if (accessToken) bmc.access.secrets.remember(accessToken);
  const answer =
    routeOf(layout, one, image) === 'push'
      ? await push(bmc, layout.multipartPush, one, image, parameters)
      : await post(bmc, layout.simpleUpdate?.target ?? '', asJson(downloadOrder(one, accessToken)));
  if ('kind' in answer) return answer;

  const task = resource.task.parse(answer.body);
  const handle = task.state || /\/Tasks\/[^/]+$/.test(task.path) ? task.path || answer.location : answer.location;
  try {
    const jobId = handle && bmc.pathOf(handle);
    // It is kept in the history, so it must be short and hold no secret.
    if (jobId)
      return bmc.show(jobId) === jobId
        ? { kind: 'started', jobId }
        : { kind: 'unknown', error: 'its task has an odd name' };
  } catch (error) {
    return { kind: 'unknown', error: messageOf(error) };
  }
  if (layout.vendor.progressAt) return { kind: 'started', jobId: layout.updateService };
  // An order to download is answered before anything has been written.
  const isOver = answer.status !== 202 && layout.multipartPush !== '';
  return isOver ? { kind: 'done' } : { kind: 'unknown', error: 'its BMC took the image, and named no task' };
}

/** The token may be meant for RMS alone, so it is the password only of a package that names a user. */
function downloadOrder({ url = '', targets, parameters }: Package, accessToken?: string): object {
  const login = accessToken && (parameters?.Username ?? parameters?.User) ? { Password: accessToken } : {};
  return {
    ImageURI: url,
    TransferProtocol: protocolOf(url),
    ...(targets && { Targets: targets }),
    ...parameters,
    ...login,
  };
}

/** The form is built by hand, as it must stream and yet have a length: some BMCs fail on a chunked body. */
async function push(
  bmc: Bmc,
  link: string,
  { file, oemParameters }: Package,
  image: CheckedImage,
  parameters: object,
): Promise<Reply | Submission> {
  const boundary = randomUUID();
  const part = (name: string, type: string): string =>
    `--${boundary}\r\nContent-Disposition: form-data; name=${name}\r\nContent-Type: application/${type}\r\n\r\n`;
  const fields = Object.entries({
    UpdateParameters: parameters,
    ...(oemParameters && { OemParameters: oemParameters }),
  });
  const head = Buffer.from(
    fields.map(([name, value]) => `${part(`"${name}"`, 'json')}${JSON.stringify(value)}\r\n`).join('') +
      part(`"UpdateFile"; filename="${basename(file).replaceAll('"', '_')}"`, 'octet-stream'),
  );
  const tail = Buffer.from(`\r\n--${boundary}--\r\n`);

  let isWhole = false;
  async function* form(): AsyncGenerator<Buffer> {
    yield head;
    yield* image.read();
    isWhole = true;
    yield tail;
  }
  const answer = await post(bmc, link, {
    headers: {
      'content-type': `multipart/form-data; boundary=${boundary}`,
      'content-length': String(head.length + image.bytes + tail.length),
    },
    body: Readable.from(form(), { objectMode: false }),
    timeoutMs: ACTION_TIMEOUT_MS + Math.ceil(image.bytes / SLOWEST_BYTES_PER_SECOND) * 1000,
  });
  // A BMC cannot have begun on a form whose end never left.
  const wasCutShort = 'kind' in answer && answer.kind === 'unknown' && !isWhole;
  return wasCutShort ? { kind: 'not-started', error: `the upload was cut short: ${answer.error}` } : answer;
}

/** Returns the reply if the BMC took the request. */
async function post(bmc: Bmc, link: string, request: Omit<Request, 'method' | 'path'>): Promise<Reply | Submission> {
  let reply: Reply;
  try {
    reply = await bmc.change('POST', link, request);
  } catch (error) {
    const wasNotSent = error instanceof BmcError && error.kind !== 'silent';
    return wasNotSent ? unsent(error) : { kind: 'unknown', error: messageOf(error) };
  }
  if (reply.status < 300) return reply;
  const error = bmc.describe(reply);
  const isBusy = resource.complaint.parse(reply.body).keys.some((key) => COME_BACK_LATER.test(key));
  if (isBusy || [409, 429, 503].includes(reply.status)) return { kind: 'not-started', error };
  // A redirect may be how it says "done, and the result is over there".
  return { kind: reply.status >= 400 && reply.status < 500 ? 'refused' : 'unknown', error };
}

/** The fate of a mutation that failed before it was sent. */
export function unsent(error: unknown): Submission {
  const isLasting = error instanceof BmcError && (error.kind === 'login' || error.kind === 'unfit');
  return { kind: isLasting ? 'refused' : 'not-started', error: messageOf(error) };
}

export function asJson(body: object, headers: Record<string, string> = {}): Omit<Request, 'method' | 'path'> {
  return {
    headers: { ...headers, 'content-type': 'application/json' },
    body: JSON.stringify(body),
    timeoutMs: ACTION_TIMEOUT_MS,
  };
}

function allows({ allowed }: Action, value: string): boolean {
  return allowed.length === 0 || allowed.includes(value);
}

function protocolOf(url: string): string {
  return url.slice(0, url.indexOf(':')).toUpperCase();
}

function unfit(why: string): never {
  throw new BmcError('unfit', why);
}
