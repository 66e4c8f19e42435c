// A preload that keeps a server with no host option on loopback.
const { Server } = require("node:net");

const listen = Server.prototype.listen;

/**
 * @param {number | string} port
 * @param {...unknown} rest
 * @returns {Server}
 */
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, Number(port), "127.0.0.1", ...rest.filter((arg) => typeof arg === "function"));
};
