import { destination, pino, stdTimeFunctions, type Logger } from 'pino';

/** JSON lines on standard error, which leaves standard output to results. */
export const log: Logger = pino(
  {
    level: process.env.MNME_LOG_LEVEL ?? 'info',
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  },
  destination({ fd: 2, sync: true }),
);
