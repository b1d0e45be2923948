export const compare = () => [];
