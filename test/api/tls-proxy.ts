import { once } from 'node:events';
import { connect, createSecureServer } from 'node:http2';

/** Stands where Temporal Cloud's front would: it demands a client certificate, and notes what each call shows. */
export async function startTlsProxy(identity, target) {
  const calls = [];
  const upstream = connect(`http://${target}`).on('error', () => undefined);
  const server = createSecureServer({ ...identity, requestCert: true, rejectUnauthorized: true });
  server.on('stream', (stream, headers) => {
    const caller = stream.session.socket.getPeerCertificate().subject.CN;
    calls.push({ rpc: headers[':path'].split('/').at(-1), caller, authorization: headers.authorization });

    const relayed = upstream.request({ ...headers, ':scheme': 'http' });
    let trailers;
    relayed.on('trailers', (received) => (trailers = received));
    relayed.on('response', (response) => {
      if (stream.closed) return;
      // A refusal is headers alone.
      if ('grpc-status' in response) return stream.respond(response, { endStream: true });
      stream.respond(response, { waitForTrailers: true });
      relayed.pipe(stream).on('wantTrailers', () => stream.sendTrailers(trailers ?? {}));
    });
    stream.on('error', () => undefined).on('close', () => relayed.close());
    stream.pipe(relayed).on('error', () => stream.close());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { address: `127.0.0.1:${server.address().port}`, calls, close: () => (server.close(), upstream.destroy()) };
}
