// A simulated BMC: Redfish over HTTPS on loopback.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { SimNode } from '../fleet.js';
import type { MutationKind } from '../record.js';
import { refusal, type Answer } from './answers.js';
import { download, jsonOf, readEnds, readForm } from './image.js';
import { Logins, UNAUTHORISED } from './logins.js';
import { Machine, type Surroundings } from './machine.js';
import { answerWithoutTray } from './tray.js';
import { actionsIn, follow, pathOf, ROOT, type Resource, type Tree } from './tree.js';
import { Updates } from './updates.js';

export interface BmcOptions {
  tree: Tree;
  /** PEM text. */
  tls: { cert: string; key: string };
  /** Any free port by default. */
  port?: number;
}

/**
 * Stands around each change, once its request has been read. `act` makes the change. Returning nothing drops the
 * connection, so the reply is lost.
 */
export type Interceptor = (kind: MutationKind, act: () => Answer) => Promise<Answer | undefined> | Answer | undefined;

const AUX_CYCLES =
  /^#(NvidiaChassis\.AuxPowerReset|DellOemChassis\.ExtendedReset|(Hpe|Lenovo)ComputerSystem\w*\.SystemReset)$/;
const NOT_FOUND = refusal(404, 'Base.ResourceMissingAtURI', 'There is no such resource.');
const NEEDS_IF_MATCH = refusal(428, 'Base.PreconditionRequired', 'If-Match is required.');
const MALFORMED = refusal(400, 'Base.MalformedJSON', 'The request is malformed.');

export class SimBmc {
  readonly machine: Machine;
  readonly updates: Updates;
  readonly logins: Logins;
  /** Answers that take the place of the usual ones, by path. */
  readonly overrides = new Map<string, Answer>();
  intercept?: Interceptor;
  /** The GPU tray's own controller takes no requests. */
  isTrayBusy = false;
  /** The SHA-256 of its certificate. */
  fingerprint = '';
  /** The most requests that it has had in hand at once. */
  peakRequests = 0;
  #requests = 0;
  readonly #server: Server;

  constructor(
    node: SimNode,
    private readonly options: BmcOptions,
    around: Surroundings,
  ) {
    this.machine = new Machine(node, options.tree, around);
    this.updates = new Updates(this.machine);
    this.logins = new Logins(node.id, around.devices);
    this.machine.on('restarted', () => this.logins.sessions.clear());
    this.#server = createServer({ requestTimeout: 0 }, (request, response) => void this.#serve(request, response));
    this.showCertificate(options.tls);
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  /** The running version of the parts of this name, joined by commas if they differ. */
  versionOf(name: string): string {
    return [...new Set(this.machine.partsNamed(name).map(({ Version }) => Version))].join();
  }

  showCertificate({ cert, key }: BmcOptions['tls']): void {
    this.#server.setSecureContext({ cert, key });
    this.fingerprint = new X509Certificate(cert).fingerprint256.replaceAll(':', '').toLowerCase();
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(this.options.port ?? 0, '127.0.0.1'), 'listening');
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    await closed;
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    this.peakRequests = Math.max(this.peakRequests, ++this.#requests);
    // A client that goes away in mid-upload has asked for nothing.
    const answer = await this.#answer(request).catch(() => undefined);
    this.#requests--;
    if (!answer) return void request.socket.destroy();
    const text = typeof answer.body === 'string' ? answer.body : (JSON.stringify(answer.body) ?? '');
    response.writeHead(answer.status, {
      'content-type': 'application/json',
      'odata-version': '4.0',
      ...answer.headers,
    });
    response.end(text);
  }

  async #answer(request: IncomingMessage): Promise<Answer | undefined> {
    const { tree, outage, system, node } = this.machine;
    const path = decodeURIComponent(request.url ?? '').replace(/\/$/, '');
    if (outage === 'silent') return undefined;
    if (outage === 'not-ready') return refusal(503, 'Base.ServiceTemporarilyUnavailable', 'It is starting.');
    if (request.method === 'GET' && path === '/redfish') return { status: 200, body: { v1: `${ROOT}/` } };
    if (request.method === 'GET' && path === ROOT) return this.overrides.get(path) ?? { status: 200, body: tree[ROOT] };
    if (outage) return UNAUTHORISED;
    if (request.method === 'POST' && path === pathOf(tree[ROOT]?.Links?.Sessions))
      return this.logins.openSession(path, jsonOf((await readEnds(request)).head)?.Password);
    if (!this.logins.admits(request.headers)) return UNAUTHORISED;

    if (this.overrides.has(path)) return this.overrides.get(path);
    if (request.method === 'POST') return this.#post(request, path);
    if (request.method === 'PATCH') return this.#patch(request, path);
    if (request.method === 'DELETE') return this.logins.sessions.delete(path) ? { status: 204 } : NOT_FOUND;
    system.PowerState = node.power === 'on' ? 'On' : 'Off';
    const body = Object.hasOwn(tree, path) ? tree[path] : undefined;
    const partial = this.isTrayBusy ? answerWithoutTray(path, body) : undefined;
    return partial ?? this.updates.readMonitor(path) ?? (body ? { status: 200, body } : NOT_FOUND);
  }

  /** The one setting that can be changed stays until it is changed again. */
  async #patch(request: IncomingMessage, path: string): Promise<Answer> {
    const options = this.machine.tree[path]?.HttpPushUriOptions;
    const force: unknown = jsonOf((await readEnds(request)).head)?.HttpPushUriOptions?.ForceUpdate;
    if (!request.headers['if-match']) return NEEDS_IF_MATCH;
    if (options?.ForceUpdate === undefined || typeof force !== 'boolean')
      return refusal(400, 'Base.PropertyUnknown', 'It has no such setting.');
    options.ForceUpdate = force;
    return { status: 204 };
  }

  async #post(request: IncomingMessage, path: string): Promise<Answer | undefined> {
    const { machine, updates } = this;
    const service = follow(machine.tree, 'UpdateService') ?? {};
    if (!request.headers['content-length']) return refusal(411, 'Base.HeaderMissing', 'Content-Length is required.');
    if (path === service.MultipartHttpPushUri) {
      const delivery = await readForm(request);
      if (!delivery) return MALFORMED;
      // The form's own lines do not count.
      if (delivery.bytes > (service.MaxImageSizeBytes ?? Infinity) + 4096)
        return refusal(413, 'Base.PayloadTooLarge', 'The image is too large.');
      return this.#change('firmware', () => updates.refuseIfBusy() ?? updates.begin(delivery));
    }

    const [name, action] = actionsIn(machine.tree).find(([, { target }]) => target === path) ?? [];
    const body = jsonOf((await readEnds(request)).head);
    if (!name || !action) return NOT_FOUND;
    if (!body) return MALFORMED;
    if (name !== '#UpdateService.SimpleUpdate') return this.#reset(name, action, String(body.ResetType), request);
    const delivery = await download(body).catch((error: Error) => error);
    if (delivery instanceof Error)
      return refusal(400, 'Update.TransferFailed', `It cannot download: ${delivery.message}`);
    return this.#change('firmware', () => updates.refuseIfBusy() ?? updates.begin(delivery));
  }

  #reset(name: string, action: Resource, type: string, { headers }: IncomingMessage): ReturnType<Interceptor> {
    const { machine } = this;
    const info = machine.tree[action['@Redfish.ActionInfo']]?.Parameters?.find(
      ({ Name }: Resource) => Name === 'ResetType',
    );
    const allowed: string[] | undefined = action['ResetType@Redfish.AllowableValues'] ?? info?.AllowableValues;
    if (allowed && !allowed.includes(type))
      return refusal(400, 'Base.ActionParameterValueNotInList', 'It has no such ResetType.');

    if (AUX_CYCLES.test(name)) return this.#change('aux-cycle', () => machine.cycleStandbyPower());
    if (action === machine.manager.Actions?.['#Manager.Reset']) {
      if (machine.dialect === 'ami' && !headers['if-match']) return NEEDS_IF_MATCH;
      return this.#change('bmc-reset', () => machine.resetBmc());
    }
    if (name !== '#ComputerSystem.Reset') return refusal(400, 'Base.ActionNotSupported', 'It is not simulated.');
    const kind = /On$/.test(type) ? 'power-on' : /Off$|Shutdown$/.test(type) ? 'power-off' : 'power-cycle';
    return this.#change(kind, () => {
      if (machine.dialect === 'ami') this.updates.addTask({ Name: 'Computer Reset', TaskState: 'Completed' });
      return machine.resetHost(kind);
    });
  }

  #change(kind: MutationKind, act: () => Answer): ReturnType<Interceptor> {
    return this.intercept ? this.intercept(kind, act) : act();
  }
}
