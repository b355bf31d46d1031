// The way to each node's BMC: its login, the certificates that count, and what is remembered of it.
import { statSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import type { SiteNode } from '../../../core/site/node.js';
import { messageOf } from '../../../core/text.js';
import { readPem } from '../../tls.js';
import { resolveLogin, type DeviceCredentials } from '../logins.js';
import { Secrets } from '../rms/secrets.js';
import { Acquaintance, Bmc } from './bmc.js';
import { BmcError, originOf, type Trust } from './transport.js';

export interface ConnectionOptions {
  /** The path of the PEM file of those who sign the BMCs' certificates. Without it, the system's roots. */
  ca?: string;
  acceptAnyCertificate: boolean;
  credentials: DeviceCredentials;
}

export class Connections {
  readonly #secrets = new Secrets();
  readonly #known = new Map<string, Acquaintance>();
  #trust?: Trust & { stamp?: number };

  constructor(private readonly options: ConnectionOptions) {}

  /** It calls nothing, and throws if the inventory or the site file lacks something. */
  open(node: SiteNode, loginPauseMs?: number): Bmc {
    if (!node.bmcIp) throw new BmcError('unfit', 'the inventory gives it no bmc_ip');
    const login = resolveLogin(this.options.credentials, 'bmc', node, this.#secrets);
    if (!login.ok) throw new BmcError('unreached', login.error);
    const known = this.#known.get(originOf(node)) ?? new Acquaintance();
    this.#known.set(originOf(node), known);
    return new Bmc({ node, login: login.value, trust: this.trust(), secrets: this.#secrets, known, loginPauseMs });
  }

  /** The file is read again when it has changed. */
  trust(): Trust {
    const { ca, acceptAnyCertificate: acceptAny } = this.options;
    try {
      const stamp = ca === undefined ? undefined : statSync(ca).ctimeMs;
      if (this.#trust && this.#trust.stamp === stamp) return this.#trust;
      this.#trust = { stamp, acceptAny, context: createSecureContext({ ca: ca && readPem(ca) }) };
      return this.#trust;
    } catch (error) {
      throw new BmcError('unreached', `cannot read redfish.tls.ca: ${messageOf(error)}`);
    }
  }
}
