// The two ways into the API. Each admits connections, and then says who made a call.
import type { ServerUnaryCall } from '@grpc/grpc-js';
import type { Server, Socket } from 'node:net';
import { createLocalListener, localUser } from '../drivers/local-users.js';
import type { TlsFiles } from '../drivers/tls.js';
import { authorise, authoriseUser, TRUSTED_CALLER, type Access, type Roles } from './access.js';
import { createMutualTlsListener } from './mutual-tls.js';

export interface Door {
  listener: Server;
  accessOf(call: ServerUnaryCall<unknown, unknown>): Promise<Access>;
}

type Admit = (socket: Socket) => void;

export function certificateDoor(tls: TlsFiles, roles: () => Roles, admit: Admit, takesTokens: boolean): Door {
  return {
    listener: createMutualTlsListener(tls, admit, { takesTokens }),
    accessOf: async (call) => authorise(call.getAuthContext().sslPeerCertificate?.subject?.CN, roles()),
  };
}

export function loopbackDoor(trustsUnknown: boolean, roles: () => Roles, admit: Admit): Door {
  // A call tells nothing of its connection but the peer's address and port.
  const connections = new Map<string, { socket: Socket; uid?: number }>();
  return {
    listener: createLocalListener((socket, uid) => {
      const peer = `${socket.remoteAddress}:${socket.remotePort}`;
      const earlier = connections.get(peer);
      // That one is dead, but calls that came on it must not pass for this one's. The client connects again.
      if (earlier) return void [earlier.socket.destroy(), socket.destroy()];
      connections.set(peer, { socket, uid });
      admit(socket.once('close', () => connections.delete(peer)));
      socket.resume();
    }),
    async accessOf(call) {
      const user = await localUser(connections.get(call.getPeer())?.uid);
      return !user && trustsUnknown ? TRUSTED_CALLER : authoriseUser(user, roles());
    },
  };
}
