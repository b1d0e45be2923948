export const phases = () => [];
