import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import type { Server } from '@grpc/grpc-js';
import { ReflectionService } from '@grpc/reflection';
import { readFileSync } from 'node:fs';

const DESCRIPTORS = new URL('../../dist/descriptors.binpb', import.meta.url);

/** Fed from buf's descriptors: those that proto-loader makes cannot resolve the well-known types. */
export function addReflection(server: Server): void {
  const files = fromBinary(FileDescriptorSetSchema, readFileSync(DESCRIPTORS)).file.filter(
    ({ name }) => !name.startsWith('rms/'),
  );
  // Of NICo's service, mnme serves one RPC.
  for (const service of files.flatMap((file) => file.service).filter(({ name }) => name === 'Forge')) {
    service.method = service.method.filter(({ name }) => name === 'OnDemandRackMaintenance');
  }
  for (const file of files) file.sourceCodeInfo = file.name.startsWith('mnme/') ? file.sourceCodeInfo : undefined;

  const fileDescriptorProtos = files.map((file) => Buffer.from(toBinary(FileDescriptorProtoSchema, file)));
  const definition = { mnme: { format: 'Protocol Buffer 3 DescriptorProto', type: {}, fileDescriptorProtos } };
  new ReflectionService(definition as unknown as ConstructorParameters<typeof ReflectionService>[0]).addToServer(
    server,
  );
}
