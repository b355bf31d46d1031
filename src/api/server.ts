import { Server, ServerCredentials } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { once } from 'node:events';
import { BlockList, isIP, type AddressInfo, type Socket } from 'node:net';
import { messageOf } from '../core/text.js';
import type { OidcSettings } from '../drivers/oidc.js';
import type { TlsFiles } from '../drivers/tls.js';
import { RemediationService } from '../gen/mnme/v1/remediation.js';
import { DriftService } from '../gen/mnme/v1/drift.js';
import { MultiNodeMaintenanceService } from '../gen/mnme/v1/maintenance.js';
import { MeshService } from '../gen/mnme/v1/mesh.js';
import { RolloutsService } from '../gen/mnme/v1/rollout.js';
import { tokenDoor } from './access.js';
import type { Backend } from './backend.js';
import { certificateDoor, loopbackDoor } from './doors.js';
import { driftRpcs } from './drift.js';
import { LEGACY_SERVICE, legacyRpcs } from './legacy.js';
import { maintenanceRpcs } from './maintenance.js';
import { meshRpcs } from './mesh.js';
import { addReflection } from './reflection.js';
import { remediationRpcs } from './remediation.js';
import { rolloutRpcs } from './rollouts.js';
import { addService, type ApiServer } from './service.js';

export interface Listen {
  host: string;
  port: number;
  tls?: TlsFiles;
  oidc?: OidcSettings;
  /** Gives every role to a plaintext caller whose user cannot be told. Only for a system that can tell none. */
  trustsUnknown?: boolean;
}

export interface Api {
  address: string;
  close(): Promise<void>;
}

export async function startApi(
  backend: Backend,
  { host, port, tls, oidc, trustsUnknown = false }: Listen,
): Promise<Api> {
  checkListen({ host, port, tls });
  const server = new Server({ 'grpc.keepalive_time_ms': 60_000 });
  // The listener is ours and not grpc-js's, which neither reports a refused certificate nor keeps a good one when a
  // reload goes wrong.
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  const admit = (socket: Socket): void => injector.injectConnection(socket.setNoDelay());
  const { listener, accessOf } = tls
    ? certificateDoor(tls, backend.roles, admit, oidc !== undefined)
    : loopbackDoor(trustsUnknown, backend.roles, admit);

  const byToken = tokenDoor(oidc, backend.roles);
  const api: ApiServer = {
    server,
    backend,
    accessOf: async (call) => (await byToken(call.metadata.get('authorization')[0])) ?? accessOf(call),
  };
  addService(api, MultiNodeMaintenanceService, maintenanceRpcs(backend));
  addService(api, RolloutsService, rolloutRpcs(backend));
  addService(api, DriftService, driftRpcs(backend));
  addService(api, RemediationService, remediationRpcs(backend));
  addService(api, MeshService, meshRpcs(backend));
  addService(api, LEGACY_SERVICE, legacyRpcs(backend));
  new HealthImplementation({
    '': 'SERVING',
    'mnme.v1.MultiNodeMaintenance': 'SERVING',
    'mnme.v1.Rollouts': 'SERVING',
    'mnme.v1.Drift': 'SERVING',
    'mnme.v1.Remediation': 'SERVING',
    'mnme.v1.Mesh': 'SERVING',
  }).addToServer(server);
  addReflection(server);

  await once(listener.listen(port, host), 'listening').catch((error: unknown) => {
    throw new Error(`cannot listen on ${host}:${port}: ${messageOf(error)}`, { cause: error });
  });

  return {
    address: `${isIP(host) === 6 ? `[${host}]` : host}:${(listener.address() as AddressInfo).port}`,
    close() {
      listener.close();
      // A watch would never end by itself.
      server.forceShutdown();
      return Promise.resolve();
    },
  };
}

export function checkListen({ host, tls }: Listen): void {
  if (!tls && !isLoopback(host)) {
    throw new Error(`plaintext is served on loopback only; to listen on ${host}, set api.tls in the site file`);
  }
}

function isLoopback(host: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return host === 'localhost' || (isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4'));
}
