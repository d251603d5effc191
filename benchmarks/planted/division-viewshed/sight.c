extern double height[], distance[];

int count_obstacles(int points, double eye, double tilt)
{
    int obstacles = 0;
    for (int i = 0; i < points; i++) {
#ifdef FIXED
        if (height[i] - eye > tilt * distance[i])
#else
        if ((height[i] - eye) / distance[i] > tilt)
#endif
            obstacles++;
    }
    return obstacles;
}
