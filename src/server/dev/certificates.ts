// The library below needs this first.
import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';

/** PEM text: a certificate, its private key, and the certificate of the authority that signed it. */
export interface Identity {
  ca: string;
  cert: string;
  key: string;
}

export interface Authority {
  /** The authority's own certificate, as PEM text. */
  ca: string;
  /** `names` are DNS names and IP addresses. */
  server(names: readonly [string, ...string[]]): Promise<Identity>;
  client(commonName: string): Promise<Identity>;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const HOUR_MS = 3_600_000;

/** A certificate authority for trials and tests. Its key is never written down, and its certificates last a year. */
export async function createAuthority(name = 'mnme development CA'): Promise<Authority> {
  const terms = {
    // Another machine's clock may be a little behind.
    notBefore: new Date(Date.now() - HOUR_MS),
    notAfter: new Date(Date.now() + 365 * 24 * HOUR_MS),
    signingAlgorithm: ALGORITHM,
  };
  const rootKeys = await newKeys();
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    ...terms,
    name: subjectOf(name),
    keys: rootKeys,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(rootKeys.publicKey),
    ],
  });
  const ca = `${root.toString('pem')}\n`;

  async function issue(commonName: string, extensions: x509.Extension[]): Promise<Identity> {
    const keys = await newKeys();
    const leaf = await x509.X509CertificateGenerator.create({
      ...terms,
      subject: subjectOf(commonName),
      issuer: root.subjectName,
      publicKey: keys.publicKey,
      signingKey: rootKeys.privateKey,
      extensions: [
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        await x509.AuthorityKeyIdentifierExtension.create(rootKeys.publicKey),
        ...extensions,
      ],
    });
    const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
    return { ca, cert: `${leaf.toString('pem')}\n`, key };
  }

  return {
    ca,
    server: (names) =>
      issue(names[0], [
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension(names.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }))),
      ]),
    client: (commonName) => issue(commonName, [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])]),
  };
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

/** Structured, so that a comma or an equals sign stays part of the name. */
function subjectOf(commonName: string): x509.JsonName {
  return [{ CN: [commonName] }];
}
