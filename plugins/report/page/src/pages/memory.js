export const memory = () => [];
/** @param {any} _ */
export const reuseCard = (_) => undefined;
