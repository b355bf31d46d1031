// The asking side of the peer protocol, shared by the agents, the gate and the guard.
import { request, type IncomingMessage, type RequestOptions } from 'node:http';
import { connect, type Socket, type TcpNetConnectOpts } from 'node:net';
import { z } from 'zod';
import { commandAnswerSchema, type Command, type CommandAnswer } from '../../core/mesh/commands.js';
import { rankHealthSchema, type AnsweredPoll, type PollResult } from '../../core/mesh/health.js';
import { formatSeconds } from '../../core/mesh/timing.js';
import { messageOf, someOf } from '../../core/text.js';
import type { MeshConfig } from './config.js';
import {
  AUTH_HEADER,
  canonicalJson,
  hasValidSignature,
  MESSAGE_BYTES_MAX,
  PROTOCOL,
  randomId,
  REVISION,
  sign,
} from './signing.js';

/** An order to stop is answered only after a fresh probe. */
const COMMAND_TIMEOUT_MS = 10_000;

export type Dial = (options: TcpNetConnectOpts) => Socket;

/** A way to a rank other than its management address. */
export interface Path {
  host: string;
  localAddress: string;
}

/** Something answered, and it was not the rank that we asked for. Every other error is the network's. */
class Untrusted extends Error {}

const envelopeSchema = z.object({ body: z.record(z.string(), z.unknown()), signature: z.string() });
const healthReplySchema = rankHealthSchema.extend({ ticket: z.string() });

export class MeshClient {
  readonly ranks: number[];

  constructor(
    readonly mesh: MeshConfig,
    private readonly dial: Dial = connect,
  ) {
    this.ranks = [...mesh.addresses.keys()];
  }

  /** Asks the ranks side by side. It never throws: each rank gets a verdict of its own. */
  poll(ranks: readonly number[] = this.ranks): Promise<PollResult[]> {
    return Promise.all(
      ranks.map((rank) =>
        this.health(rank, this.mesh.timing.peerTimeoutMs).then(
          ({ ticket, ...health }): PollResult => ({ rank, kind: 'answered', health }),
          (error): PollResult => ({
            rank,
            kind: error instanceof Untrusted ? 'untrusted' : 'silent',
            error: messageOf(error),
          }),
        ),
      ),
    );
  }

  /** Throws unless the rank itself answers there. */
  async pollAlong(rank: number, path: Path): Promise<AnsweredPoll> {
    const { ticket, ...health } = await this.health(rank, this.mesh.timing.peerTimeoutMs, path);
    return { rank, kind: 'answered', health };
  }

  /** A command carries a ticket that the agent has just issued, so a recording of it is of no use later. */
  async command(rank: number, command: Command): Promise<CommandAnswer> {
    try {
      const { ticket } = await this.health(rank, COMMAND_TIMEOUT_MS);
      const nonce = randomId();
      const body = canonicalJson({ protocol: PROTOCOL, identity: this.mesh.identity, rank, nonce, ticket, command });
      const reply = await this.exchange(rank, { method: 'POST', path: '/control' }, body, COMMAND_TIMEOUT_MS);
      return this.verified(reply, rank, nonce, commandAnswerSchema);
    } catch (error) {
      const place = `rank ${rank} at ${this.mesh.addresses[rank]}:${this.mesh.port}`;
      throw new Error(`${place} did not take "${command.action}": ${messageOf(error)}`, { cause: error });
    }
  }

  /** Tells the ranks side by side, and throws if one refuses. One that fails does not keep the others from hearing. */
  async commandAll(ranks: readonly number[], commandFor: (rank: number) => Command): Promise<CommandAnswer[]> {
    const results = await Promise.allSettled(
      ranks.map(async (rank) => {
        const command = commandFor(rank);
        const answer = await this.command(rank, command);
        if (answer.done || answer.pending) return answer;
        throw new Error(`rank ${rank} refused "${command.action}": ${answer.detail}`);
      }),
    );
    const failures = results.flatMap((result) => (result.status === 'rejected' ? [messageOf(result.reason)] : []));
    if (failures.length > 0) throw new Error(someOf(failures, 4, '; '));
    return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  }

  private async health(rank: number, timeoutMs: number, path?: Path): Promise<z.infer<typeof healthReplySchema>> {
    const nonce = randomId();
    const options = { method: 'GET', path: `/health?nonce=${nonce}` };
    const signed = canonicalJson({ nonce, protocol: PROTOCOL });
    const reply = await this.exchange(rank, options, signed, timeoutMs, path);
    return this.verified(reply, rank, nonce, healthReplySchema);
  }

  /** One request on a connection of its own, since a kept one would stall through an outage and hide its end. */
  private exchange(
    rank: number,
    options: RequestOptions,
    signed: string,
    timeoutMs: number,
    path?: Path,
  ): Promise<string> {
    const { addresses, port, key } = this.mesh;
    const host = path?.host ?? addresses[rank];
    if (!host) return Promise.reject(new Error('the mesh has no such rank'));
    const headers = { [AUTH_HEADER]: sign(key, signed), connection: 'close' };
    const outgoing = request({
      ...options,
      host,
      port,
      headers,
      createConnection: () => this.dial({ host, port, ...path }),
    });

    let timer: NodeJS.Timeout;
    return new Promise<string>((resolve, reject) => {
      timer = setTimeout(() => reject(new Error(`no answer in ${formatSeconds(timeoutMs)}`)), timeoutMs);
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        reject(error.code?.startsWith('HPE_') ? new Untrusted('its answer is not HTTP') : error);
      });
      outgoing.on('response', (response) => void readReply(response).then(resolve, reject));
      outgoing.end(options.method === 'POST' ? signed : undefined);
    }).finally(() => {
      clearTimeout(timer);
      outgoing.destroy();
    });
  }

  private verified<T>(reply: string, rank: number, nonce: string, schema: z.ZodType<T>): T {
    const { key, epoch, identity } = this.mesh;
    const { body, signed } = openEnvelope(reply, key);
    if (!signed) throw new Untrusted('its signature is wrong');
    for (const [field, expected] of Object.entries({ protocol: PROTOCOL, nonce, rank, epoch })) {
      if (body[field] !== expected) throw new Untrusted(`its answer has the wrong ${field}`);
    }
    if (body.revision !== REVISION) throw new Untrusted('it runs another release of mnme');
    if (body.identity !== identity)
      throw new Untrusted('its files differ from ours, in the ranks, the name, the image or the grace');
    const parsed = schema.safeParse(body);
    if (!parsed.success) throw new Untrusted('its answer is malformed');
    return parsed.data;
  }
}

function openEnvelope(reply: string, key: Buffer): { body: Record<string, unknown>; signed: boolean } {
  try {
    const { body, signature } = envelopeSchema.parse(JSON.parse(reply));
    return { body, signed: hasValidSignature(key, canonicalJson(body), signature) };
  } catch {
    throw new Untrusted('its answer is malformed');
  }
}

async function readReply(response: IncomingMessage): Promise<string> {
  if (response.statusCode === 403) throw new Untrusted('it refuses our signature, so the keys differ');
  if (response.statusCode !== 200) throw new Untrusted(`it answered with status ${response.statusCode}`);
  const reply = await readLimitedBody(response);
  if (!reply) throw new Untrusted(`its answer is longer than ${MESSAGE_BYTES_MAX} bytes`);
  return reply.toString();
}

/** The body of a request or a reply, or nothing if it is past the protocol's limit. */
export async function readLimitedBody(message: IncomingMessage): Promise<Buffer | undefined> {
  let body = Buffer.alloc(0);
  for await (const chunk of message.iterator({ destroyOnReturn: false })) {
    body = Buffer.concat([body, chunk as Buffer]);
    if (body.length > MESSAGE_BYTES_MAX) return undefined;
  }
  return body;
}
