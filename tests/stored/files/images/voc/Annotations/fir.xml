<annotation><filename>fir.png</filename><size><width>64</width><height>64</height></size>
<object><name>square</name><bndbox><xmin>4</xmin><ymin>42</ymin><xmax>23</xmax><ymax>61</ymax></bndbox></object>
<object><name>disc</name><bndbox><xmin>39</xmin><ymin>7</ymin><xmax>62</xmax><ymax>30</ymax></bndbox></object>
</annotation>
