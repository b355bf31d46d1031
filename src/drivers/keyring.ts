import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { Refusal } from '../core/refusal.js';

/** Encrypts access tokens for their stay in Temporal's history. */
export interface Keyring {
  seal(secret: string): string;
  open(sealed: string): string;
}

const CIPHER = 'aes-256-gcm';
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/**
 * The first key encrypts, and any decrypts. `keys` is asked each time, so keys can be rotated while operations run.
 * A sealed secret reads `v1:<nonce, tag and ciphertext, in base64>:<key id>`.
 */
export function createKeyring(keys: () => readonly { id: string; key: () => Buffer }[]): Keyring {
  return {
    seal(secret) {
      const [newest] = keys();
      if (!newest)
        throw new Refusal('FAILED_PRECONDITION', 'access_token: the site file has no secrets.keys to encrypt it with');
      const nonce = randomBytes(NONCE_BYTES);
      const cipher = createCipheriv(CIPHER, newest.key(), nonce);
      const text = Buffer.concat([cipher.update(secret, 'utf8'), cipher.final()]);
      return `v1:${Buffer.concat([nonce, cipher.getAuthTag(), text]).toString('base64')}:${newest.id}`;
    },

    open(sealed) {
      const [, encoded = '', id] = /^v1:([^:]*):(.*)$/s.exec(sealed) ?? [];
      const entry = keys().find((key) => key.id === id);
      if (!entry)
        throw new Error(`the access token was encrypted with the key "${id}", which secrets.keys no longer lists`);
      const bytes = Buffer.from(encoded, 'base64');
      const decipher = createDecipheriv(CIPHER, entry.key(), bytes.subarray(0, NONCE_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
      try {
        return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString(
          'utf8',
        );
      } catch (error) {
        throw new Error(`the key "${id}" is not the one that encrypted the access token`, { cause: error });
      }
    },
  };
}
