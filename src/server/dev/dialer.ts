// A program that runs inside the embedded Temporal's network namespace. It connects to the port that mnme names, and
// answers with the socket, or with none.
import { connect } from 'node:net';
import type { DialRequest } from './own-network.js';

process.on('message', (request: DialRequest) => {
  // Paused, as what the server says first would otherwise be read here, and lost.
  const socket = connect(request.port, '127.0.0.1').pause();
  socket.once('connect', () => process.send?.(request, socket));
  socket.once('error', () => process.send?.(request));
});
