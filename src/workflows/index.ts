export { rank } from './rank.js';
