// A worker freezes what the workflows' modules export, zod's among them, and zod's compiler cannot run frozen.
import { z } from 'zod';

z.config({ jitless: true });
