import type { Socket } from 'node:net';
import { createSecureContext, createServer, type SecureContextOptions, type Server } from 'node:tls';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import { readPem, type TlsFiles } from '../drivers/tls.js';

/** Admits clients whose certificate the CA signed and, for tokens, those with none. New files take effect at the next connection. */
export function createMutualTlsListener(
  files: TlsFiles,
  admit: (socket: Socket) => void,
  { protocol = 'h2', takesTokens = false } = {},
): Server {
  let current = read(files);
  // The check is made below, where a refusal can be logged with its reason.
  const listener = createServer({
    ...current,
    requestCert: true,
    rejectUnauthorized: false,
    ALPNProtocols: [protocol],
  });

  listener.prependListener('connection', () => {
    try {
      const latest = read(files, current);
      if (latest === current) return;
      listener.setSecureContext((current = latest));
      log.info("the API's certificates were reloaded");
    } catch (error) {
      log.error(`the API keeps its old certificates: ${messageOf(error)}`);
    }
  });
  listener.on('secureConnection', (socket) => {
    if (socket.authorized || (takesTokens && !socket.getPeerX509Certificate())) return admit(socket);
    const name = socket.getPeerCertificate().subject?.CN;
    const why = name ? String(socket.authorizationError) : 'it showed no certificate';
    log.warn({ peer: socket.remoteAddress, caller: name }, `refused a connection: ${why}`);
    socket.destroy();
  });
  listener.on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
    // A health probe that only opens the port is not worth a line.
    if (error.code !== 'ECONNRESET') log.warn({ peer: socket.remoteAddress }, `refused a connection: ${error.code}`);
  });
  return listener;
}

/** Returns `known` itself if the files have not changed. */
function read(files: TlsFiles, known?: SecureContextOptions): SecureContextOptions {
  const [ca, cert, key] = [files.ca, files.cert, files.key].map((path) => readPem(path).toString());
  if (known && known.ca === ca && known.cert === cert && known.key === key) return known;
  const options = { ca, cert, key, minVersion: 'TLSv1.2' } as const;
  try {
    createSecureContext(options);
  } catch (error) {
    throw new Error(`${files.cert} and ${files.key} are not a certificate and its key: ${messageOf(error)}`, {
      cause: error,
    });
  }
  return options;
}
