import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';

/** A receiver of notices on loopback. It checks each `json` one with the reference library. */
export async function startReceiver(dir) {
  const secret = `whsec_${randomBytes(32).toString('base64')}`;
  const token = randomBytes(12).toString('hex');
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    const { mood } = receiver;
    if (!body) return;
    if (mood !== 'well') receiver.turnedAway.add(mood);
    if (mood === 'slow') return;
    if (mood === 'down') return void request.socket.destroy();
    if (mood === 'failing') return void response.writeHead(500).end();
    if (request.url.endsWith('slack')) receiver.slack.push(JSON.parse(body));
    else receiver.json.push(new Webhook(secret).verify(body, request.headers as never));
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const write = (name, value) => (writeFileSync(join(dir, name), value), join(dir, name));
  const urlFile = (format) => write(`${format}.url`, `http://127.0.0.1:${server.address().port}/${token}/${format}`);
  const receiver = {
    mood: 'well' as 'well' | 'down' | 'slow' | 'failing',
    turnedAway: new Set(),
    json: [],
    slack: [],
    secrets: [secret, token],
    /** An entry of the site file's `notify`. */
    entry: (format, on) => ({
      urlFile: urlFile(format),
      format,
      on,
      ...(format === 'json' && { secretFile: write('hook.secret', secret) }),
    }),
    close: () => server.close().closeAllConnections(),
  };
  return receiver;
}
