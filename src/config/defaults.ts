/** Where the API listens, and where the commands look for it, unless they are told otherwise. */
export const DEFAULT_API = { host: '127.0.0.1', port: 7070 };
