// Loaded into server-everything before it starts, so that two runs of it say the same.

// The server picks one of the eight log levels at random. This gives each in turn.
let draws = 0;
Math.random = () => (draws++ % 8) / 8;

// The server writes the time of day into its dynamic resources, some of them in Base64.
Date.prototype.toLocaleTimeString = () => "noon";
